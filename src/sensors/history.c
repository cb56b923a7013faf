#include "sensors/history.h"

#include "support/clock.h"

#define LEAST_SPACING (70 * WS_MILLISECOND)

uint64_t ws_history_add(ws_history *history, int64_t time, double total) {
    uint64_t number = history->end;
    while (number > history->first && ws_history_get(history, number - 1).time >= time)
        number--;
    if (number == history->end && number - history->first >= 2 &&
        ws_history_get(history, number - 1).time - ws_history_get(history, number - 2).time <
            LEAST_SPACING)
        number--;
    history->points[number % WS_HISTORY_POINTS] = (ws_history_point){time, total};
    history->end = number + 1;
    if (history->end - history->first > WS_HISTORY_POINTS)
        history->first = history->end - WS_HISTORY_POINTS;
    return number;
}

uint64_t ws_history_after(const ws_history *history, int64_t time) {
    uint64_t low = history->first;
    for (uint64_t high = history->end; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (ws_history_get(history, middle).time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

double ws_history_at(const ws_history *history, int64_t time) {
    if (history->first == history->end)
        return 0;
    uint64_t next = ws_history_after(history, time);
    if (next == history->first || next == history->end)
        return ws_history_get(history, next == history->end ? next - 1 : next).total;
    ws_history_point before = ws_history_get(history, next - 1);
    ws_history_point after = ws_history_get(history, next);
    double part = (double)(time - before.time) / (double)(after.time - before.time);
    return before.total + part * (after.total - before.total);
}
