/* A log's bytes, from a file or a pipe: unpacked if gzip, and as UTF-8 if UTF-16. */
#pragma once

#include "powerlog/diagnostics.h"

#include <iconv.h>
#include <sys/types.h>

enum { WS_LOG_BLOCK = 128 * 1024 };

typedef struct ws_log_source {
    int descriptor;
    struct gzFile_s *gzip;
    uint64_t size;   /* 0 unless it is a regular file */
    uint64_t offset; /* of the next bytes, in a plain file */
    bool started;
    bool cut_short;      /* the gzip stream ends early */
    const char *problem; /* why a read failed, if not for `failure_errno` */
    int failure_errno;
    iconv_t from_utf16;
    char *wide; /* UTF-16 that waits to be converted; NULL for other encodings */
    size_t wide_size;
} ws_log_source;

bool ws_log_source_open(ws_log_source *source, const char *path, ws_log_diagnostics *diagnostics);

/* Fills up to WS_LOG_BLOCK bytes. Returns their count, 0 at the end, or -1. */
ssize_t ws_log_source_read(ws_log_source *source, char *block);

/* In a plain file, any thread may read any block from `offset` on. -1 sets errno. */
bool ws_log_source_is_plain(const ws_log_source *source);
ssize_t ws_log_source_read_at(const ws_log_source *source, char *block, uint64_t offset);

/* After a read has failed. Returns false. */
bool ws_log_source_explain(const ws_log_source *source, ws_log_diagnostics *diagnostics);

/* How much of the file has been read. */
uint64_t ws_log_source_position(const ws_log_source *source);
void ws_log_source_close(ws_log_source *source);
