/* Small questions to the operating system. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* NULL if unset or empty. */
const char *ws_env(const char *name);

/* True if set to anything but "", "0", "false", "no" or "off". */
bool ws_env_flag(const char *name);

/* Reads the start of a small file, less trailing white space. False sets errno. */
bool ws_read_small_file(const char *path, char *text, size_t size);

/* $WATTSPAN_SYSFS, else "/sys". */
const char *ws_sysfs_root(void);

/* Starts a thread that takes no signals: those belong to the program that we are loaded into. */
bool ws_thread_start(pthread_t *thread, const char *name, void *(*main)(void *), void *argument);

/* A condition whose deadlines are on CLOCK_MONOTONIC, so that a wall clock's step changes none. */
void ws_condition_init(pthread_cond_t *condition);

/* Waits for a post or for `deadline`, in nanoseconds of CLOCK_MONOTONIC. Takes all posts. */
void ws_semaphore_wait_until(sem_t *semaphore, int64_t deadline);
