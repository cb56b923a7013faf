#include "output/report_notes.h"

#include "analysis/groups.h"
#include "analysis/sites.h"
#include "energy/device_users.h"
#include "output/resolved_output.h"
#include "reader/file_index.h"
#include "support/clock.h"
#include "support/units.h"

#include <inttypes.h>
#include <math.h>

/* Of one kind, so that a thousand hosts do not give a thousand lines. */
enum { MOST_ALIKE = 6, MOST_NAMED = 8 };

typedef struct writer {
    const ws_report *report;
    const ws_run *run;
    ws_notes *notes;
    ws_buffer text;
    bool many_hosts;
    bool failed;
} writer;

WS_PRINTF(3, 4) static void say(writer *w, ws_names *list, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ws_buffer_vprintf(&w->text, format, arguments);
    va_end(arguments);
    w->failed |= ws_names_add(list, ws_buffer_string(&w->text)) == WS_NO_NAME || w->text.failed;
    ws_buffer_truncate(&w->text, 0);
}

#define WARN(w, ...) say(w, &(w)->notes->warnings, __VA_ARGS__)
#define REMARK(w, ...) say(w, &(w)->notes->remarks, __VA_ARGS__)

/* Starts a sentence. */
static void name_channel(writer *w, const ws_channel *channel) {
    ws_buffer_text(&w->text, channel->record->name);
    if (channel->log)
        ws_buffer_printf(&w->text, " in %s", channel->log);
    else if (w->many_hosts)
        ws_buffer_printf(&w->text, " on %s", channel->host);
}

static void note_no_energy(writer *w) {
    const char *cause = w->run->header.energy == WATTSPAN_ENERGY_OFF
                            ? "it was turned off. Record with energy=\"auto\" or \"estimate\""
                            : "no sensor gave readings. Record with energy=\"estimate\" for an "
                              "estimate from CPU time";
    WARN(w,
         "No energy: %s, or add a power log with 'wattspan attach'; 'wattspan sensors' shows what "
         "can be measured.",
         cause);
}

/* Ranks are listed as ranges: 0-3, 8. */
static void note_unmetered_ranks(writer *w) {
    int64_t first = -1;
    int64_t last = -1;
    size_t ranges = 0;
    size_t ranks = 0;
    int64_t seconds = 0;
    ws_buffer list = {0};
    for (size_t i = 0; i <= w->run->process_count; i++) {
        const ws_process *process = i < w->run->process_count ? w->run->processes[i] : NULL;
        if (process &&
            (!process->is_rank || process->sources || !ws_process_in(process, w->report->rank)))
            continue;
        if (first >= 0 && (!process || process->rank > last + 1)) {
            if (++ranges <= MOST_ALIKE)
                ws_buffer_printf(&list, first < last ? "%s%" PRId64 "-%" PRId64 : "%s%" PRId64,
                                 list.size ? ", " : "", first, last);
            first = -1;
        }
        if (!process)
            break;
        ranks += process->rank != last;
        first = first < 0 ? process->rank : first;
        last = process->rank;
        seconds = WS_MAX(seconds, process->end);
    }
    if (ranks)
        WARN(w, "Energy is missing for rank%s %s%s: no readings for %s.", ranks > 1 ? "s" : "",
             ws_buffer_string(&list), ranges > MOST_ALIKE ? " and others" : "",
             ws_show_seconds(ws_seconds(seconds)).text);
    w->failed |= list.failed;
    ws_buffer_free(&list);
}

static bool note_missing(writer *w, const ws_channel *channel) {
    if (!channel->counted || channel->missing <= 0)
        return false;
    if (channel->log && w->report->coverage >= 1 && channel->missing < w->run->seconds / 100)
        return false;
    name_channel(w, channel);
    WARN(w, " has no readings for %s; that energy is missing.%s",
         ws_show_seconds(channel->missing).text,
         channel->record->flags & WS_CHANNEL_FOLLOWED
             ? " Another process of the run read it, whose file may be missing or damaged."
             : "");
    return true;
}

static bool note_samples(writer *w, const ws_channel *channel) {
    if (!channel->counted || (!channel->failed && (double)channel->late <= channel->samples / 10))
        return false;
    name_channel(w, channel);
    WARN(w, ": %s samples failed and %s came late, beside %s taken.",
         ws_show_count(channel->failed).text, ws_show_count(channel->late).text,
         ws_show_count((uint64_t)llround(channel->samples)).text);
    return true;
}

static bool note_disagreement(writer *w, const ws_channel *channel) {
    double counter = channel->record->counter_joules;
    double power = channel->record->power_joules;
    if (!(fabs(counter - power) > 0.1 * fmin(counter, power)))
        return false;
    name_channel(w, channel);
    WARN(w,
         ": its energy counter (%s) and its integrated power (%s) differ by over 10%%. The %s "
         "was used.",
         ws_show_joules(counter).text, ws_show_joules(power).text,
         channel->record->flags & WS_CHANNEL_COUNTER ? "counter" : "power");
    return true;
}

/* One sentence for all the channels with this fault, with the figures of the first. */
static void note_counter_fault(writer *w, ws_counter_fault fault) {
    const ws_channel_record *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < w->report->channel_count; i++) {
        const ws_channel *channel = &w->report->channels[i];
        if (channel->record->counter_fault != fault || ++count > MOST_NAMED)
            continue;
        ws_buffer_text(&w->text, first ? ", " : "");
        name_channel(w, channel);
        first = first ? first : channel->record;
    }
    if (count > MOST_NAMED)
        ws_buffer_printf(&w->text, " and %zu more", count - MOST_NAMED);
    if (first && fault == WS_COUNTER_DISTURBED)
        WARN(w,
             ": reading the energy counter fast disturbed it. It ran at %s of the power readings "
             "then, and at %s when left alone. So the counter was read rarely, for the total, and "
             "the power readings gave the shape.",
             ws_show_percent(first->fast_ratio).text, ws_show_percent(first->rare_ratio).text);
    else if (first)
        WARN(w,
             ": the energy counter ran at %s of the power readings, over 10%% below them, as it "
             "does when frequent reads by any program disturb it. The power was used instead.",
             ws_show_percent(first->rare_ratio > 0 ? first->rare_ratio : first->fast_ratio).text);
}

static void note_channels(writer *w, bool note(writer *, const ws_channel *)) {
    size_t count = 0;
    for (size_t i = 0; i < w->report->channel_count; i++) {
        if (count == MOST_ALIKE) {
            WARN(w, "Further channels may have the same faults; --json lists them all.");
            return;
        }
        count += note(w, &w->report->channels[i]);
    }
}

static void note_sources(writer *w) {
    for (size_t i = 0; i < w->report->channel_count; i++) {
        const ws_channel *channel = &w->report->channels[i];
        if (channel->counted && channel->source == WS_ESTIMATED)
            REMARK(w, "~ estimated, not measured: %s.",
                   *channel->record->model ? channel->record->model : channel->record->name);
        if (channel->counted && channel->record->flags & WS_CHANNEL_MODULE)
            REMARK(w, "GH200: a GPU's joules are its whole module's, the Grace CPU included.");
        for (size_t note = 0; channel->log && note < channel->notes->count; note++)
            WARN(w, "%s: %s", channel->log, channel->notes->texts[note]);
        if (channel->log && w->many_hosts && !*channel->host)
            WARN(w,
                 "%s is shared among the ranks of all hosts. If it is one host's log, give it "
                 "as HOST=FILE.",
                 channel->log);
    }
}

static void repeat_notes(writer *w, const ws_process *process, ws_names *seen) {
    const ws_names *notes = &process->file->notes;
    for (size_t note = 0; note < notes->count; note++) {
        size_t count = seen->count;
        if (count == 2 * (size_t)MOST_ALIKE || ws_names_add(seen, notes->texts[note]) != count)
            continue;
        if (w->many_hosts)
            ws_buffer_printf(&w->text, "First on %s: ", process->header->host);
        WARN(w, "%s", notes->texts[note]);
    }
}

/* A device's faults are noted by the process that reads it, which may be of another rank. */
static void note_sensors(writer *w) {
    ws_names seen = {0};
    for (size_t i = 0; !w->run->recorded_replaced && i < w->run->process_count; i++) {
        const ws_process *process = w->run->processes[i];
        if (!ws_process_in(process, w->report->rank))
            continue;
        repeat_notes(w, process, &seen);
        const ws_sample_sources *sources = &process->energy->sources;
        for (size_t at = 0; w->report->rank != WS_ALL_RANKS && at < sources->count; at++)
            repeat_notes(w, sources->items[at].reader, &seen);
    }
    ws_names_free(&seen);
}

static void note_timers(writer *w) {
    bool gpu_joules = false;
    int64_t resolution = 0;
    for (size_t i = 0; i < w->report->channel_count; i++) {
        const ws_channel *channel = &w->report->channels[i];
        if (!channel->counted || isnan(channel->joules))
            continue;
        gpu_joules |= channel->record->kind == WS_CHANNEL_GPU;
        resolution = WS_MAX(resolution, (int64_t)channel->record->resolution);
    }
    const char *unsynchronised = NULL;
    size_t others = 0;
    for (size_t i = 0; i < w->report->timer_count; i++) {
        const ws_timer_row *row = &w->report->timers[i];
        const ws_node *node = &w->run->tree.nodes[row->node];
        if (row->coarse)
            REMARK(w,
                   "* coarse: too short for readings that resolve %s, so its joules are mostly "
                   "a share by time.",
                   ws_show_seconds(ws_seconds(resolution)).text);
        if (row->on_gpu)
            REMARK(w, "[gpu] times are the GPU's own; all others are the host's.");
        if (row->on_gpu || node->flags & WS_TIMER_SYNC || !(row->joules > 0) || !row->calls)
            continue;
        others += unsynchronised != NULL;
        unsynchronised = unsynchronised ? unsynchronised : node->name;
    }
    /* The automatic timers use events wherever they time the GPU's work. */
    if (!gpu_joules || !unsynchronised || ws_run_is_automatic(w->run))
        return;
    ws_buffer_printf(&w->text, "Caution: %s", unsynchronised);
    if (others)
        ws_buffer_printf(&w->text, " and %zu more", others);
    REMARK(w, " took host time with no sync. A GPU runs behind its host, so its joules may belong "
              "to the timer before. Use sync=\"event\" or sync=True.");
}

static void note_power_limits(writer *w) {
    size_t count = 0;
    double most = 0;
    for (size_t i = 0; i < w->report->channel_count; i++) {
        const ws_channel *channel = &w->report->channels[i];
        double share = channel->gauges.power_limited_readings / channel->gauges.throttle_readings;
        if (!channel->counted || !(share >= 0.2))
            continue;
        if (count++ == 0)
            name_channel(w, channel);
        most = fmax(most, share);
    }
    if (count > 1)
        ws_buffer_printf(&w->text, " and %zu more", count - 1);
    if (count)
        REMARK(w, " ran at the power limit for %s%s of the time, which is normal under load.",
               count > 1 ? "up to " : "", ws_show_percent(most).text);
}

static void note_no_timers(writer *w) {
    bool sampled = false;
    for (size_t i = 0; i < w->run->process_count; i++)
        sampled |= w->run->processes[i]->file->sites.keys.count > 0;
    if (w->report->timer_count || sampled)
        return;
    if (ws_run_is_automatic(w->run))
        REMARK(w, "Hint: --auto saw no Python script at work. It needs Python 3.10 or later, run "
                  "without -I, -E or -S, and a PYTHONPATH that is added to and not replaced.");
    else
        REMARK(w, "Hint: this run has no timers. To time a Python script without editing it, use "
                  "'wattspan run --auto -- python train.py'.");
}

static void note_losses(writer *w) {
    uint64_t points = 0;
    uint64_t frames = 0;
    for (size_t i = 0; i < w->run->process_count; i++) {
        const ws_process *process = w->run->processes[i];
        points += process->file->pulse.lost_points;
        frames += process->file->lost_frames;
        if (process->file->header_guessed)
            WARN(w, "%s has lost its header. It is taken for rank %" PRId64 ".",
                 process->file->path, process->rank);
    }
    if (w->report->damaged)
        WARN(w, "%s bytes are damaged and could not be read. What they held is left out.",
             ws_show_count(w->report->damaged).text);
    if (frames)
        WARN(w, "The record has lost %s of its frames. Their content is left out.",
             ws_show_count(frames).text);
    if (w->report->dropped)
        WARN(w,
             "The detail of %s spans was dropped so as not to block. Calls and totals include "
             "them.",
             ws_show_count(w->report->dropped).text);
    if (points)
        WARN(w, "%s scalars or metadata were dropped so as not to block.",
             ws_show_count(points).text);
}

static void note_groups(writer *w) {
    const ws_groups *groups = w->report->groups;
    if (groups && groups->over_limit)
        WARN(w,
             "There can be only %s groups, so %s spans with further values of '%s' are counted "
             "with those that have none.",
             ws_show_count(WS_MOST_GROUPS).text, ws_show_count(groups->over_limit).text,
             groups->key);
}

static void note_clocks(writer *w) {
    const ws_process *furthest = w->run->processes[0];
    for (size_t i = 0; i < w->run->process_count; i++)
        if (imaxabs(w->run->processes[i]->skew) > imaxabs(furthest->skew))
            furthest = w->run->processes[i];
    if (furthest->skew)
        REMARK(w, "Clocks: that of %s seems %s %s, and was allowed for.", furthest->header->host,
               ws_show_seconds(fabs(ws_seconds(furthest->skew))).text,
               furthest->skew > 0 ? "ahead" : "behind");
}

bool ws_notes_make(const ws_report *report, ws_notes *notes) {
    *notes = (ws_notes){0};
    writer w = {.report = report, .run = report->run, .notes = notes};
    for (size_t i = 0; i < w.run->process_count; i++)
        w.many_hosts |= strcmp(w.run->processes[i]->header->host, w.run->header.host) != 0;
    note_losses(&w);
    note_groups(&w);
    if (!report->sources) {
        note_no_energy(&w);
    } else if (report->coverage < 1) {
        WARN(&w, "Energy readings cover %s of the ranks' time. The joules are of that part alone.",
             ws_show_percent(fmin(report->coverage, 0.999)).text);
        note_unmetered_ranks(&w);
    }
    note_channels(&w, note_missing);
    note_channels(&w, note_samples);
    note_channels(&w, note_disagreement);
    note_counter_fault(&w, WS_COUNTER_DISTURBED);
    note_counter_fault(&w, WS_COUNTER_LOW);
    note_sensors(&w);
    note_sources(&w);
    note_power_limits(&w);
    note_timers(&w);
    w.failed |= !ws_remark_on_resolved(report, &notes->remarks);
    note_no_timers(&w);
    note_clocks(&w);
    ws_buffer_free(&w.text);
    return !w.failed;
}

void ws_notes_free(ws_notes *notes) {
    ws_names_free(&notes->warnings);
    ws_names_free(&notes->remarks);
}
