#include "sensors/cuda_order.h"

#include "support/buffer.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHILD_PATIENCE_MS = 20000 };

static_assert(sizeof(ws_cuda_order) <= PIPE_BUF, "the answer must come in one piece");

static void list_gpus(const ws_cuda *cuda, ws_cuda_order *order) {
    int count = 0;
    *order = (ws_cuda_order){0};
    if (!cuda->count || cuda->count(&count) != WS_CUDA_SUCCESS)
        return;
    order->count = WS_MIN(count, WS_MOST_GPUS);
    for (int i = 0; i < order->count; i++)
        ws_cuda_uuid_text(cuda, i, order->uuids[i]);
}

void ws_cuda_order_if_initialised(ws_cuda_order *order) {
    ws_cuda cuda;
    ws_cuda_load(&cuda, true);
    list_gpus(&cuda, order);
}

static _Noreturn void answer(int pipe_end) {
    ws_cuda cuda;
    ws_cuda_order order = {0};
    ws_cuda_load(&cuda, false);
    if (cuda.init && cuda.init(0) == WS_CUDA_SUCCESS)
        list_gpus(&cuda, &order);
    _exit(write(pipe_end, &order, sizeof order) < 0);
}

void ws_cuda_order_from_child(ws_cuda_order *order) {
    int ends[2];
    order->count = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    pid_t child = fork();
    if (child == 0)
        answer(ends[1]);
    close(ends[1]);
    if (child > 0) {
        if (poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, CHILD_PATIENCE_MS) == 0)
            kill(child, SIGKILL);
        else if (read(ends[0], order, sizeof *order) != sizeof *order)
            order->count = 0;
        waitpid(child, NULL, 0);
    }
    close(ends[0]);
}
