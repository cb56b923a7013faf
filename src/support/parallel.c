#include "support/parallel.h"

#include "support/buffer.h"
#include "support/system.h"

#include <sched.h>

enum { MOST_THREADS = 16, TASKS_AHEAD_PER_THREAD = 4 };

typedef struct task_queue {
    const ws_tasks *tasks;
    size_t window; /* tasks that may be begun and not yet collected */
    pthread_mutex_t lock;
    pthread_cond_t moved;
    size_t begun;
    size_t collected;
    size_t limit; /* the first task that failed, or their count */
    bool collecting;
    bool worked[MOST_THREADS * TASKS_AHEAD_PER_THREAD]; /* by task, modulo `window` */
    wattspan_error *error;
} task_queue;

/* Called and left with the lock held. */
static void perform(task_queue *queue, ws_task_function *function, size_t task) {
    wattspan_error error = {0};
    pthread_mutex_unlock(&queue->lock);
    bool ok = !function || function(queue->tasks->context, task, &error);
    pthread_mutex_lock(&queue->lock);
    if (ok || task >= queue->limit)
        return;
    queue->limit = task;
    if (queue->error)
        *queue->error = error;
    pthread_cond_broadcast(&queue->moved);
}

static void *serve(void *argument) {
    task_queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    for (;;) {
        bool *next_worked = &queue->worked[queue->collected % queue->window];
        if (*next_worked && !queue->collecting && queue->collected < queue->limit) {
            queue->collecting = true;
            perform(queue, queue->tasks->collect, queue->collected);
            queue->collecting = *next_worked = false;
            queue->collected++;
            pthread_cond_broadcast(&queue->moved);
        } else if (queue->begun >= queue->limit) {
            break;
        } else if (queue->begun < queue->collected + queue->window) {
            size_t task = queue->begun++;
            perform(queue, queue->tasks->work, task);
            queue->worked[task % queue->window] = true;
        } else {
            pthread_cond_wait(&queue->moved, &queue->lock);
        }
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

bool ws_run_tasks(const ws_tasks *tasks, unsigned threads, wattspan_error *error) {
    size_t wanted = WS_MAX(WS_MIN(WS_MIN(threads, tasks->count), MOST_THREADS), 1);
    task_queue queue = {.tasks = tasks,
                        .window = wanted * TASKS_AHEAD_PER_THREAD,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .moved = PTHREAD_COND_INITIALIZER,
                        .limit = tasks->count,
                        .error = error};
    pthread_t helpers[MOST_THREADS];
    size_t started = 0;
    while (started + 1 < wanted &&
           ws_thread_start(&helpers[started], "wattspan-read", serve, &queue))
        started++;
    serve(&queue);
    while (started)
        pthread_join(helpers[--started], NULL);
    pthread_cond_destroy(&queue.moved);
    pthread_mutex_destroy(&queue.lock);
    return queue.limit == tasks->count;
}

unsigned ws_usable_threads(void) {
    cpu_set_t cpus;
    /* The call fails only on a machine with more CPUs than the set holds. */
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return MOST_THREADS;
    return (unsigned)WS_MIN(CPU_COUNT(&cpus), MOST_THREADS);
}
