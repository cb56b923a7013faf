/* Small questions to the operating system. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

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
