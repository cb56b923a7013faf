#include "powerlog/text/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef WS_HAVE_ZLIB
#include <zlib.h>
#endif

/* Two bytes of UTF-16 become at most three of UTF-8. */
enum { WIDE_BLOCK = WS_LOG_BLOCK / 2 };

static const struct {
    const char *magic;
    const char *problem;
} foreign_files[] = {
    {"\x1f\x8b", "this is gzip, which this build cannot unpack: pipe it through zcat"},
    {"PK\x03\x04", "this is a binary file (a workbook or zip archive): save the table as CSV"},
    {"\xd0\xcf\x11\xe0", "this is a binary file (a workbook): save the table as CSV"},
    {"\x28\xb5\x2f\xfd", "this is a binary file (zstd): pipe it through zstdcat"},
    {"\xfd\x37zXZ", "this is a binary file (xz): pipe it through xzcat"},
    {"BZh9", "this is a binary file (bzip2): pipe it through bzcat"},
    {"PAR1", "this is a binary file (Parquet): save the table as CSV"},
};

bool ws_log_source_open(ws_log_source *source, const char *path, ws_log_diagnostics *diagnostics) {
    bool standard = strcmp(path, "-") == 0;
    *source = (ws_log_source){.descriptor = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                     : open(path, O_RDONLY | O_CLOEXEC)};
    struct stat status;
    if (source->descriptor < 0 || fstat(source->descriptor, &status) != 0)
        return ws_fail_errno(diagnostics->error, "cannot open %s", diagnostics->log->path);
    source->size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    source->offset = ws_log_source_position(source);
#ifdef WS_HAVE_ZLIB
    if (!(source->gzip = gzdopen(source->descriptor, "rb")))
        return ws_fail_memory(diagnostics->error);
    gzbuffer(source->gzip, WIDE_BLOCK / 4);
#endif
    return true;
}

#ifdef WS_HAVE_ZLIB
static ssize_t read_bytes(ws_log_source *source, char *bytes, size_t size) {
    int count = gzread(source->gzip, bytes, (unsigned)size);
    int code = Z_OK;
    source->failure_errno = errno;
    gzerror(source->gzip, &code);
    source->cut_short |= code == Z_BUF_ERROR;
    if (count < 0 && code != Z_ERRNO)
        source->problem = "the gzip data is damaged";
    return count;
}
#else
static ssize_t read_bytes(ws_log_source *source, char *bytes, size_t size) {
    size_t filled = 0;
    for (ssize_t count = 1; count && filled < size; filled += (size_t)count)
        if ((count = read(source->descriptor, bytes + filled, size - filled)) < 0) {
            source->failure_errno = errno;
            return -1;
        }
    return (ssize_t)filled;
}
#endif

static const char *utf16_kind(const char *bytes, size_t size) {
    if (size < 6)
        return NULL;
    if (memcmp(bytes, "\xff\xfe", 2) == 0 ||
        (bytes[0] && !bytes[1] && bytes[2] && !bytes[3] && bytes[4] && !bytes[5]))
        return "UTF-16LE";
    if (memcmp(bytes, "\xfe\xff", 2) == 0 ||
        (!bytes[0] && bytes[1] && !bytes[2] && bytes[3] && !bytes[4] && bytes[5]))
        return "UTF-16BE";
    return NULL;
}

static const char *foreign_problem(const char *bytes, size_t size) {
    for (size_t i = 0; i < WS_COUNT(foreign_files); i++)
        if (size >= 8 && memcmp(bytes, foreign_files[i].magic, strlen(foreign_files[i].magic)) == 0)
            return foreign_files[i].problem;
    size_t controls = 0;
    for (size_t i = 0; i < size; i++)
        controls += (unsigned char)bytes[i] < ' ' && !memchr("\t\n\r\f\x1b", bytes[i], 6);
    return controls > 2 + size / 50 ? "this is a binary file, not a power log" : NULL;
}

static ssize_t read_utf16(ws_log_source *source, char *block) {
    char *out = block;
    for (ssize_t count = 1; out == block && count;) {
        count =
            read_bytes(source, source->wide + source->wide_size, WIDE_BLOCK - source->wide_size);
        if (count < 0)
            return -1;
        char *in = source->wide;
        size_t left = source->wide_size + (size_t)count;
        size_t room = WS_LOG_BLOCK;
        while (iconv(source->from_utf16, &in, &left, &out, &room) == (size_t)-1 &&
               errno == EILSEQ) {
            *out++ = '?';
            room--;
            in += 2;
            left -= 2;
        }
        memmove(source->wide, in, left);
        source->wide_size = left;
    }
    return out - block;
}

static ssize_t read_first(ws_log_source *source, char *block) {
    source->started = true;
    ssize_t count = read_bytes(source, block, WIDE_BLOCK / 2);
    const char *encoding = count > 0 ? utf16_kind(block, (size_t)count) : NULL;
    if (encoding) {
        source->from_utf16 = iconv_open("UTF-8", encoding);
        if (source->from_utf16 == (iconv_t)-1) {
            source->problem = "this is UTF-16, which this system's iconv cannot convert";
            return -1;
        }
        if (!(source->wide = malloc(WIDE_BLOCK))) {
            iconv_close(source->from_utf16);
            source->failure_errno = ENOMEM;
            return -1;
        }
        source->wide_size = (size_t)count;
        memcpy(source->wide, block, source->wide_size);
        count = read_utf16(source, block);
    }
    if (count > 0 && (source->problem = foreign_problem(block, (size_t)count)))
        return -1;
    return count;
}

ssize_t ws_log_source_read(ws_log_source *source, char *block) {
    ssize_t count = !source->started ? read_first(source, block)
                    : source->wide   ? read_utf16(source, block)
                                     : read_bytes(source, block, WS_LOG_BLOCK);
    source->offset += (uint64_t)WS_MAX(count, 0);
    return count;
}

bool ws_log_source_is_plain(const ws_log_source *source) {
#ifdef WS_HAVE_ZLIB
    if (!gzdirect(source->gzip))
        return false;
#endif
    return source->size && !source->wide;
}

ssize_t ws_log_source_read_at(const ws_log_source *source, char *block, uint64_t offset) {
    size_t filled = 0;
    for (ssize_t count = 1; count && filled < WS_LOG_BLOCK; filled += (size_t)count)
        if ((count = pread(source->descriptor, block + filled, WS_LOG_BLOCK - filled,
                           (off_t)(offset + filled))) < 0)
            return -1;
    return (ssize_t)filled;
}

bool ws_log_source_explain(const ws_log_source *source, ws_log_diagnostics *diagnostics) {
    if (source->problem)
        return ws_log_refuse(diagnostics, 0, "%s", source->problem);
    errno = source->failure_errno;
    return ws_fail_errno(diagnostics->error, "cannot read %s", diagnostics->log->path);
}

uint64_t ws_log_source_position(const ws_log_source *source) {
    off_t position = lseek(source->descriptor, 0, SEEK_CUR);
    return position > 0 ? (uint64_t)position : 0;
}

void ws_log_source_close(ws_log_source *source) {
    if (source->wide)
        iconv_close(source->from_utf16);
    free(source->wide);
#ifdef WS_HAVE_ZLIB
    if (source->gzip) {
        gzclose(source->gzip);
        return;
    }
#endif
    if (source->descriptor >= 0)
        close(source->descriptor);
}
