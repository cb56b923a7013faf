#include "sensors/process_tree.h"

#include "store/process.h"
#include "support/clock.h"
#include "support/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_PIDS_TO_PROBE = 2048, PID_BITS = 24, TIME_PER_WEIGHING_TIME = 2000 };
#define LOOK_AT_REAPED_EVERY (WS_SECOND / 2)
/* A parent that ignores SIGCHLD never takes over its children's time. */
#define CREDIT_LASTS (2 * WS_SECOND)

typedef struct member {
    pid_t pid;
    pid_t parent;
    clockid_t clock;
    int64_t own;
    int64_t reaped; /* of the children that it has waited for */
    int64_t own_growth;
    int64_t reaped_growth;
    int64_t credit; /* counted for children that have gone, and due to appear again in `reaped` */
    int64_t credit_until;
    uint64_t shared_bytes; /* of its resident memory, at `weighed_at` */
    int64_t weighed_at;    /* 0 before that is known */
    bool left_out;
    bool gone;
} member;

struct ws_process_tree {
    member *members; /* this process first, and parents before their children */
    size_t count;
    size_t capacity;
    uint64_t key;
    int load_file; /* /proc/loadavg: it tells the newest pid, and carries the claims */
    struct stat load_file_status;
    pid_t newest[2];    /* at the last two looks, as a pid is given out before it shows */
    int64_t scanned_at; /* all of /proc */
    int64_t looked_at_reaped;
    int64_t total;
    int64_t next_weighing;
    uint64_t last_shared_bytes; /* stands in for members that are yet to be weighed */
};

/* A process claims its own time with a shared lock on one byte. Nobody ever waits for it, it leaves
 * no file behind, and it ends with the process. */
static struct flock claim_of(const ws_process_tree *tree, pid_t pid, short type) {
    off_t byte = (off_t)((tree->key >> (PID_BITS + 2) << PID_BITS) + (uint64_t)pid);
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

static void set_claim(const ws_process_tree *tree, short type) {
    struct flock claim = claim_of(tree, tree->members[0].pid, type);
    if (tree->key)
        fcntl(tree->load_file, F_OFD_SETLK, &claim);
}

/* Whether another process with one of `count` pids from `first` has claimed its time. */
static bool any_has_claimed(const ws_process_tree *tree, pid_t first, off_t count) {
    struct flock claim = claim_of(tree, first, F_WRLCK);
    claim.l_len = count;
    return fcntl(tree->load_file, F_OFD_GETLK, &claim) == 0 && claim.l_type != F_UNLCK;
}

static member *member_with(const ws_process_tree *tree, pid_t pid) {
    for (size_t i = 0; i < tree->count; i++)
        if (tree->members[i].pid == pid)
            return &tree->members[i];
    return NULL;
}

static bool adopt(ws_process_tree *tree, pid_t pid) {
    clockid_t clock;
    ws_process_status status;
    /* A thread's id has no such clock. */
    if (member_with(tree, pid) || clock_getcpuclockid(pid, &clock) != 0 ||
        !ws_process_status_of(pid, &status) || !member_with(tree, status.parent) ||
        !WS_RESERVE(tree->members, tree->capacity, tree->count + 1))
        return false;
    tree->members[tree->count++] = (member){.pid = pid, .parent = status.parent, .clock = clock};
    return true;
}

static bool scan_all(ws_process_tree *tree) {
    bool adopted = false;
    DIR *folder = opendir("/proc");
    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        adopted |= pid > 0 && adopt(tree, pid);
    }
    closedir(folder);
    return adopted;
}

static pid_t newest_pid(const ws_process_tree *tree) {
    char text[128] = "";
    const char *last_field =
        pread(tree->load_file, text, sizeof text - 1, 0) > 0 ? strrchr(text, ' ') : NULL;
    return last_field ? (pid_t)strtol(last_field, NULL, 10) : 0;
}

static bool has_children(void) {
    siginfo_t unused;
    return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) == 0 || errno != ECHILD;
}

/* A host may have thousands of processes, so only the pids given out lately are looked at. */
static void find_new_members(ws_process_tree *tree, int64_t now) {
    pid_t from = tree->newest[0];
    pid_t newest = newest_pid(tree);
    bool wrapped = newest < from; /* rare, so it need not wait for a scan's turn */
    if (tree->count == 1 && !has_children()) {
        from = newest;
    } else if (from > 0 && !wrapped && newest - from <= MOST_PIDS_TO_PROBE) {
        for (pid_t pid = from + 1; pid <= newest; pid++)
            adopt(tree, pid);
    } else if (!wrapped && now - tree->scanned_at < WS_SECOND) {
        return;
    } else {
        tree->scanned_at = now;
        while (scan_all(tree)) /* where pids have wrapped, a child comes before its parent */
            continue;
    }
    tree->newest[0] = tree->newest[1] ? tree->newest[1] : WS_MAX(from, newest);
    tree->newest[1] = newest;
}

static int64_t reaped_by_self(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * WS_SECOND +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * WS_MICROSECOND;
}

/* Fields 16 and 17 of its stat file; 0 if that cannot be read. */
static int64_t reaped_by(pid_t pid) {
    char path[48];
    char line[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    ws_read_small_file(path, line, sizeof line);
    int64_t ticks = 0;
    const char *space = strrchr(line, ')');
    for (int field = 3; field <= 17 && space && (space = strchr(space + 1, ' ')); field++)
        ticks += field >= 16 ? strtoll(space, NULL, 10) : 0;
    return ticks * (WS_SECOND / sysconf(_SC_CLK_TCK));
}

static void measure(ws_process_tree *tree, member *process, bool look_at_reaped) {
    struct timespec used = {0};
    bool readable = clock_gettime(process->clock, &used) == 0;
    int64_t own = used.tv_sec * WS_SECOND + used.tv_nsec;
    process->gone = !readable || own < process->own;
    process->own_growth = process->gone ? 0 : own - process->own;
    int64_t reaped = process->reaped;
    if (process == tree->members) {
        reaped = reaped_by_self();
    } else if (process->own == 0 || look_at_reaped) {
        /* The costly part, and it tells only of the last moments of their children. */
        reaped = reaped_by(process->pid);
    }
    process->reaped_growth = WS_MAX(reaped - process->reaped, 0);
    process->own += process->own_growth;
    process->reaped += process->reaped_growth;
}

static void leave_out_claimants(ws_process_tree *tree) {
    bool any = tree->count > 1 && any_has_claimed(tree, 0, 1 << PID_BITS);
    for (member *process = tree->members + 1; process < tree->members + tree->count; process++) {
        const member *parent = any ? member_with(tree, process->parent) : NULL;
        process->left_out =
            any && ((parent && parent->left_out) || any_has_claimed(tree, process->pid, 1));
    }
}

/* Children go first, so that a credit passes up through parents that are gone too. */
static void remove_the_gone(ws_process_tree *tree, int64_t now) {
    for (size_t i = tree->count - 1; i > 0; i--) {
        member *process = &tree->members[i];
        if (!process->gone)
            continue;
        member *parent = member_with(tree, process->parent);
        if (parent) {
            parent->credit += process->own + process->reaped + process->credit;
            parent->credit_until = now + CREDIT_LASTS;
        }
        memmove(process, process + 1, (--tree->count - i) * sizeof *process);
    }
}

int64_t ws_process_tree_cpu_time(ws_process_tree *tree) {
    int64_t now = ws_now();
    find_new_members(tree, now);
    bool look_at_reaped = now - tree->looked_at_reaped > LOOK_AT_REAPED_EVERY;
    if (look_at_reaped)
        tree->looked_at_reaped = now;
    for (size_t i = 0; i < tree->count; i++)
        measure(tree, &tree->members[i], look_at_reaped);
    remove_the_gone(tree, now);
    leave_out_claimants(tree);
    for (member *process = tree->members; process < tree->members + tree->count; process++) {
        int64_t counted_before = WS_MIN(process->credit, process->reaped_growth);
        process->credit = now < process->credit_until ? process->credit - counted_before : 0;
        if (!process->left_out)
            tree->total += process->own_growth + process->reaped_growth - counted_before;
    }
    return tree->total;
}

static uint64_t resident_bytes(pid_t pid) {
    char path[48];
    char line[128];
    snprintf(path, sizeof path, "/proc/%d/statm", (int)pid);
    const char *second = ws_read_small_file(path, line, sizeof line) ? strchr(line, ' ') : NULL;
    return second ? strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

/* The kernel walks all of the process's pages for this, so it is done for one member at a time, and
 * the more rarely the longer it takes. */
static void weigh_shared_pages(ws_process_tree *tree, member *process) {
    char path[48];
    char text[2048];
    snprintf(path, sizeof path, "/proc/%d/smaps_rollup", (int)process->pid);
    int64_t began = ws_system_time(CLOCK_THREAD_CPUTIME_ID);
    process->shared_bytes = 0;
    if (ws_read_small_file(path, text, sizeof text))
        for (const char *line = text; (line = strstr(line + 1, "\nShared_"));)
            process->shared_bytes += 1024 * strtoull(line + strcspn(line, " "), NULL, 10);
    int64_t cost = ws_system_time(CLOCK_THREAD_CPUTIME_ID) - began;
    process->weighed_at = ws_now();
    tree->next_weighing = process->weighed_at + cost * TIME_PER_WEIGHING_TIME;
    tree->last_shared_bytes = process->shared_bytes;
}

uint64_t ws_process_tree_memory(ws_process_tree *tree) {
    member *stalest = NULL;
    for (member *process = tree->members + 1; process < tree->members + tree->count; process++)
        if (!process->left_out && (!stalest || process->weighed_at < stalest->weighed_at))
            stalest = process;
    if (stalest && ws_now() >= tree->next_weighing)
        weigh_shared_pages(tree, stalest);
    uint64_t bytes = resident_bytes(tree->members[0].pid);
    for (member *process = tree->members + 1; process < tree->members + tree->count; process++) {
        uint64_t resident = process->left_out ? 0 : resident_bytes(process->pid);
        uint64_t shared = process->weighed_at ? process->shared_bytes : tree->last_shared_bytes;
        bytes += resident - WS_MIN(shared, resident);
    }
    return bytes;
}

ws_process_tree *ws_process_tree_open(uint64_t key) {
    ws_process_tree *tree = calloc(1, sizeof *tree);
    if (!tree || !WS_RESERVE(tree->members, tree->capacity, 1)) {
        free(tree);
        return NULL;
    }
    tree->members[tree->count++] = (member){.pid = getpid(), .clock = CLOCK_PROCESS_CPUTIME_ID};
    tree->key = key;
    tree->scanned_at = ws_now() - WS_SECOND;
    tree->load_file = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    fstat(tree->load_file, &tree->load_file_status);
    set_claim(tree, F_RDLCK);
    ws_process_tree_cpu_time(tree);
    tree->total = 0;
    return tree;
}

void ws_process_tree_close(ws_process_tree *tree) {
    /* A program that closes all its descriptors may have the number again, for its own file. */
    struct stat status;
    if (fstat(tree->load_file, &status) == 0 && status.st_dev == tree->load_file_status.st_dev &&
        status.st_ino == tree->load_file_status.st_ino) {
        set_claim(tree, F_UNLCK); /* forked children may still hold the file open */
        close(tree->load_file);
    }
    free(tree->members);
    free(tree);
}
