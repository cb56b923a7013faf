#include "powerlog/integrate/energy.h"

#include "support/buffer.h"
#include "support/clock.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_INTERVALS = 1 << 16 };

typedef struct interval {
    int64_t start;
    int64_t end;
} interval;

/* A union of intervals. Past a bound, the earlier half is kept only as its length. */
typedef struct coverage {
    interval *items;
    size_t count;
    int64_t closed_until;
    double closed_nanoseconds;
} coverage;

static int by_start(const void *a, const void *b) {
    int64_t x = ((const interval *)a)->start;
    int64_t y = ((const interval *)b)->start;
    return (x > y) - (x < y);
}

/* Merges the intervals, and closes all but the last `kept` of them. */
static void close_intervals(coverage *covered, size_t kept) {
    qsort(covered->items, covered->count, sizeof *covered->items, by_start);
    size_t count = 0;
    for (size_t i = 0; i < covered->count; i++)
        if (count && covered->items[i].start <= covered->items[count - 1].end)
            covered->items[count - 1].end =
                WS_MAX(covered->items[count - 1].end, covered->items[i].end);
        else
            covered->items[count++] = covered->items[i];
    covered->count = 0;
    for (size_t i = 0; i < count; i++) {
        interval item = covered->items[i];
        if (count - i <= kept) {
            covered->items[covered->count++] = item;
        } else {
            covered->closed_nanoseconds += (double)((uint64_t)item.end - (uint64_t)item.start);
            covered->closed_until = item.end;
        }
    }
}

static void cover(coverage *covered, int64_t start, int64_t end) {
    if (covered->count && covered->items[covered->count - 1].end == start) {
        covered->items[covered->count - 1].end = end;
        return;
    }
    if (covered->count == MOST_INTERVALS)
        close_intervals(covered, MOST_INTERVALS / 2);
    if (end > covered->closed_until)
        covered->items[covered->count++] = (interval){WS_MAX(start, covered->closed_until), end};
}

/* One channel's share of the curve. Its watts are over the time that it has readings for. */
typedef struct curve {
    double joules[WS_CURVE_POINTS];
    double seconds[WS_CURVE_POINTS];
    int64_t edges[WS_CURVE_POINTS + 1];
    size_t point;
} curve;

static void draw(curve *drawn, const ws_power_segment *segment, int64_t from, int64_t to) {
    while (from < drawn->edges[drawn->point])
        drawn->point--;
    while (from < to) {
        while (from >= drawn->edges[drawn->point + 1])
            drawn->point++;
        int64_t until = WS_MIN(to, drawn->edges[drawn->point + 1]);
        drawn->joules[drawn->point] += ws_power_segment_joules(segment, from, until);
        drawn->seconds[drawn->point] += ws_seconds(until - from);
        from = until;
    }
}

static void start_curve(curve *drawn, const ws_energy *energy) {
    *drawn = (curve){0};
    __extension__ __int128 length = (__int128)energy->to - energy->from;
    for (int i = 0; i <= WS_CURVE_POINTS; i++)
        drawn->edges[i] = (int64_t)(energy->from + length * i / WS_CURVE_POINTS);
}

static void add_curve(ws_energy *energy, const curve *drawn) {
    for (size_t i = 0; i < WS_CURVE_POINTS; i++)
        if (drawn->seconds[i] > 0)
            energy->curve[i] = (isnan(energy->curve[i]) ? 0 : energy->curve[i]) +
                               drawn->joules[i] / drawn->seconds[i];
}

static bool integrate_channel(ws_energy *energy, ws_channel_energy *sum, coverage *covered) {
    const ws_log_channel *channel = sum->channel;
    bool whole_stretches = sum->log->rule == WS_RULE_ZEUS;
    ws_log_cursor cursor;
    ws_log_cursor_open(&cursor, sum->log, (size_t)(channel - sum->log->channels));
    curve drawn;
    start_curve(&drawn, energy);
    double nanoseconds = 0;
    int64_t counted_sample = INT64_MIN;
    for (ws_power_segment segment; ws_log_cursor_next(&cursor, &segment);) {
        int64_t from = WS_MAX(segment.start, energy->from);
        int64_t to = WS_MIN(segment.end, energy->to);
        if (from > to)
            continue;
        sum->samples +=
            (uint64_t)(from == segment.start && from != counted_sample) + (to == segment.end);
        counted_sample = segment.end;
        if (from == to || (whole_stretches && (from != segment.start || to != segment.end)))
            continue;
        sum->joules += ws_power_segment_joules(&segment, from, to);
        nanoseconds += (double)(to - from);
        if (channel->counted) {
            cover(covered, from, to);
            draw(&drawn, &segment, from, to);
        }
    }
    sum->seconds = nanoseconds / 1e9;
    if (energy->from <= channel->first && energy->to >= channel->last)
        sum->samples = channel->samples;
    add_curve(energy, &drawn);
    return !cursor.failed;
}

/* The time of a window's edge. One that is outside the logs becomes a time just outside them. */
static int64_t edge_at(double seconds, int64_t first, int64_t last) {
    double length = (double)((uint64_t)last - (uint64_t)first);
    if (fabs(seconds) * 1e9 > length + 1e3 || fabs(seconds) > 9e9)
        return seconds < 0 ? first - 1 : last + 1;
    return (seconds < 0 ? last : first) + llround(seconds * 1e9);
}

/* By integers, as the host program's locale may have a decimal comma. */
static const char *show_seconds(char text[32], double seconds) {
    long long milliseconds = llround(fmin(fabs(seconds), 1e15) * 1000);
    int size = snprintf(text, 32, "%s%lld.%03lld", seconds < 0 ? "-" : "", milliseconds / 1000,
                        milliseconds % 1000);
    while (text[size - 1] == '0')
        size--;
    text[size - (text[size - 1] == '.')] = '\0';
    return text;
}

static bool refuse_window(const ws_energy *energy, double start, double end, double length,
                          const char *problem, wattspan_error *error) {
    char texts[3][32];
    return ws_fail(
        error, WATTSPAN_BAD_ARGUMENT, "%s%s: the window from %s s to %s s %s; the log lasts %s s",
        energy->logs[0]->path, energy->log_count > 1 ? " and the other logs" : "",
        show_seconds(texts[0], isnan(start) ? 0 : start),
        show_seconds(texts[1], isnan(end) ? length : end), problem, show_seconds(texts[2], length));
}

static bool integrate_channels(ws_energy *energy, wattspan_error *error) {
    size_t count = 0;
    for (size_t i = 0; i < energy->log_count; i++)
        count += energy->logs[i]->channel_count;
    coverage covered = {.items = malloc(MOST_INTERVALS * sizeof *covered.items),
                        .closed_until = INT64_MIN};
    energy->channels = calloc(count + 1, sizeof *energy->channels);
    bool ok = (covered.items && energy->channels) || ws_fail_memory(error);
    for (size_t i = 0; i < energy->log_count; i++)
        for (size_t j = 0; ok && j < energy->logs[i]->channel_count; j++) {
            const ws_log *log = energy->logs[i];
            ws_channel_energy *sum = &energy->channels[energy->channel_count++];
            *sum = (ws_channel_energy){log, &log->channels[j]};
            ok = integrate_channel(energy, sum, &covered) ||
                 ws_fail_errno(error, "cannot read back the samples of %s", log->path);
            energy->joules += sum->channel->counted ? sum->joules : 0;
            /* After a step back, a channel has the same seconds twice. */
            energy->seconds = fmax(energy->seconds, sum->channel->counted ? sum->seconds : 0);
        }
    if (ok)
        close_intervals(&covered, 0);
    energy->seconds = fmax(energy->seconds, covered.closed_nanoseconds / 1e9);
    free(covered.items);
    return ok;
}

bool ws_integrate(ws_energy *energy, ws_log *const *logs, size_t count, double start, double end,
                  wattspan_error *error) {
    *energy = (ws_energy){.logs = logs, .log_count = count, .first = INT64_MAX};
    int64_t last = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        energy->first = WS_MIN(energy->first, logs[i]->first);
        last = WS_MAX(last, logs[i]->last);
    }
    for (size_t i = 0; i < WS_CURVE_POINTS; i++)
        energy->curve[i] = NAN;
    double length = (double)((uint64_t)last - (uint64_t)energy->first) / 1e9;
    int64_t from = isnan(start) ? energy->first : edge_at(start, energy->first, last);
    int64_t to = isnan(end) ? last : edge_at(end, energy->first, last);
    if (from > last || to < energy->first)
        return refuse_window(energy, start, end, length, "is outside the log", error);
    if (from > to)
        return refuse_window(energy, start, end, length, "ends before it starts", error);
    energy->from = WS_MAX(from, energy->first);
    energy->to = WS_MIN(to, last);
    bool ok = integrate_channels(energy, error) &&
              (logs[0]->rule != WS_RULE_ZEUS || energy->seconds > 0 ||
               refuse_window(energy, start, end, length, "holds fewer than two samples", error));
    if (!ok)
        ws_energy_free(energy);
    return ok;
}

void ws_energy_free(ws_energy *energy) {
    free(energy->channels);
    energy->channels = NULL;
}
