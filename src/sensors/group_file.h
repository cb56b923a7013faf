/* A file in /dev/shm that processes map, and in which each locks one byte for as long as it lives.
 *
 * The lock belongs to the open file, and only the mapping keeps that open. So a forked child, which
 * does not get the mapping, cannot keep a dead parent's lock alive, and a program that closes all
 * its descriptors does not lose it. The run's folder is not used: it may be on a network file
 * system, where locks and shared mappings are slow or absent. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ws_group_file {
    char path[96];
    void *content; /* zeroed when the file is new */
    size_t size;
    int descriptor; /* until it is detached */
    uint64_t inode;
} ws_group_file;

/* False if the host has no such folder, no room in it, or no locks. */
bool ws_group_file_open(ws_group_file *file, uint64_t key, size_t size);

/* Between opening and detaching. False if another process has that byte. */
bool ws_group_file_lock(const ws_group_file *file, uint32_t byte);

/* Closes the descriptor. False if the lock on `byte` did not outlast that. */
bool ws_group_file_detach(ws_group_file *file, uint32_t byte);

/* False too if the file is gone. */
bool ws_group_file_is_locked(const ws_group_file *file, uint32_t byte);

/* Also deletes this user's group files that nobody has open, such as those of killed runs. */
void ws_group_file_close(ws_group_file *file);
