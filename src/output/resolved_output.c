#include "output/resolved_output.h"

#include <math.h>
#include <stdio.h>

enum { MOST_NAMED = 3 };

ws_shown ws_show_resolved_watts(const ws_resolved *resolved) {
    ws_shown shown = {""};
    if (resolved->refusal)
        return shown;
    /* By integers, as the host program's locale may have a decimal comma. */
    int decimals = (resolved->margin < 1) + (resolved->margin < 0.1);
    long long scale = llround(pow(10, decimals));
    long long watts = llround(resolved->watts * (double)scale);
    long long margin = llround(ceil(resolved->margin * (double)scale));
    if (decimals)
        snprintf(shown.text, sizeof shown.text, "%lld.%0*lld ± %lld.%0*lld W", watts / scale,
                 decimals, watts % scale, margin / scale, decimals, margin % scale);
    else
        snprintf(shown.text, sizeof shown.text, "%lld ± %lld W", watts, margin);
    return shown;
}

void ws_json_resolved(ws_json *json, const char *key, const ws_resolved *resolved) {
    if (resolved->refusal) {
        ws_json_null(json, key);
        return;
    }
    ws_json_object(json, key);
    ws_json_number(json, "watts", resolved->watts);
    ws_json_number(json, "margin", resolved->margin);
    ws_json_number(json, "joules", resolved->joules);
    ws_json_object_end(json);
}

bool ws_report_has_resolved(const ws_report *report) {
    for (size_t i = 0; i < report->timer_count; i++)
        if (!report->timers[i].resolved.refusal)
            return true;
    return false;
}

static void explain_figures(const ws_report *report, ws_buffer *text) {
    if (!ws_report_has_resolved(report))
        return;
    ws_buffer_text(text, "Resolved: where it is given, it is the better figure for the energy. It "
                         "and the power are fitted over many calls; ± is a 95% interval.");
    if (report->rank != WS_ALL_RANKS || report->run->rank_count < 2)
        return;
    bool scaled = false;
    for (const ws_timer_row *row = report->timers;
         row != WS_END(report->timers, report->timer_count); row++)
        scaled |= !row->resolved.refusal && row->resolved.scaled && !isnan(row->resolved.joules);
    ws_buffer_printf(text, " Power is one rank's, and energy all ranks'%s.",
                     scaled ? ", some of them in proportion to the others" : "");
}

static void explain_refusal(const ws_report *report, ws_refusal refusal, ws_buffer *text) {
    size_t short_timers = 0;
    size_t count = 0;
    ws_buffer names = {0};
    for (const ws_timer_row *row = report->timers;
         row != WS_END(report->timers, report->timer_count); row++) {
        short_timers += row->calls && row->resolved.refusal != WS_REFUSED_LONG_CALLS;
        if (row->calls && row->resolved.refusal == refusal && count++ < MOST_NAMED)
            ws_buffer_printf(&names, "%s%s", count > 1 ? ", " : "",
                             report->run->tree.nodes[row->node].name);
    }
    if (count > MOST_NAMED)
        ws_buffer_printf(&names, " and %zu more", count - MOST_NAMED);
    const char *advice = ws_refusal_advice(refusal);
    bool all = count > 1 && count == short_timers;
    if (count)
        ws_buffer_printf(text, "Unresolved: the watts of %s: %s.%s%s",
                         all ? "the short timers" : ws_buffer_string(&names),
                         ws_refusal_reason(refusal), advice ? " " : "", advice ? advice : "");
    text->failed |= names.failed;
    ws_buffer_free(&names);
}

bool ws_remark_on_resolved(const ws_report *report, ws_names *remarks) {
    bool ok = true;
    ws_buffer text = {0};
    for (ws_refusal refusal = WS_NOT_REFUSED; refusal < WS_REFUSAL_COUNT; refusal++) {
        /* The report says elsewhere that energy is missing or estimated. */
        if (refusal == WS_NOT_REFUSED)
            explain_figures(report, &text);
        else if (refusal != WS_REFUSED_NO_READINGS && refusal != WS_REFUSED_ESTIMATE &&
                 refusal != WS_REFUSED_LONG_CALLS)
            explain_refusal(report, refusal, &text);
        ok &= !text.failed &&
              (!text.size || ws_names_add(remarks, ws_buffer_string(&text)) != WS_NO_NAME);
        ws_buffer_truncate(&text, 0);
    }
    ws_buffer_free(&text);
    return ok;
}
