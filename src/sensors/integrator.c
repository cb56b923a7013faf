#include "sensors/integrator.h"

#include "support/clock.h"

#include <math.h>

/* A counter that fell has wrapped only if that means less power than this, which no CPU draws. */
#define MOST_WATTS_OVER_A_WRAP 2e3
/* A counter that grew faster than this has glitched. */
#define MOST_WATTS 1e5

static double microjoules_of(double watts, int64_t time) { return watts * (double)time * 1e-3; }

void ws_integrator_flush(ws_integrator *integrator) {
    if (integrator->last.time > integrator->emitted_at)
        integrator->emit(integrator->context, integrator->last);
    integrator->emitted_at = integrator->last.time;
}

int64_t ws_integrator_longest_gap(const ws_integrator *integrator) {
    return WS_MAX(WS_SECOND / 2, 4 * integrator->period) + integrator->window / 2;
}

static double power_integral_at(const ws_integrator *integrator, int64_t time) {
    return integrator->power.microjoules +
           microjoules_of(integrator->power.watts, time - integrator->power.time);
}

/* The integral of the power readings from the last point to `time`; NAN if they have a gap. */
static double power_since_last(const ws_integrator *integrator, int64_t time) {
    const ws_integrator_power *power = &integrator->power;
    if (!power->since || power->since > integrator->last.time ||
        time - power->time > ws_integrator_longest_gap(integrator))
        return NAN;
    return fmax(0, power_integral_at(integrator, time) - power->at_last_point);
}

/* `microjoules` is NAN where they are unknown. */
static void advance(ws_integrator *integrator, int64_t time, double microjoules) {
    if (time > integrator->last.time) {
        ws_integrator_flush(integrator);
        integrator->last.missed += isnan(microjoules) ? time - integrator->last.time : 0;
        integrator->last.time = time;
        integrator->power.at_last_point = power_integral_at(integrator, time);
    }
    integrator->last.microjoules += isnan(microjoules) ? 0 : microjoules;
}

static void advance_by_power(ws_integrator *integrator, int64_t time) {
    advance(integrator, time, power_since_last(integrator, time));
}

static void take_power(ws_integrator *integrator, int64_t time, double watts) {
    ws_integrator_power *power = &integrator->power;
    if (!power->since || time - power->time > ws_integrator_longest_gap(integrator)) {
        power->since = time;
        ws_cadence_interrupt(&power->cadence);
    } else {
        /* A reading tells of the time before it, so it stands for the whole interval. */
        power->microjoules += microjoules_of(watts, time - power->time);
    }
    if (power->time && watts != power->watts) {
        /* A load that swings between two levels says nothing of how often the sensor looks. */
        if (watts == power->earlier_watts)
            ws_cadence_interrupt(&power->cadence);
        ws_cadence_changed(&power->cadence, time);
        power->earlier_watts = power->watts;
    }
    power->least_watts = power->time ? fmin(power->least_watts, watts) : watts;
    power->most_watts = fmax(power->most_watts, watts);
    power->time = time;
    power->watts = watts;
}

static void rebase_counter(ws_integrator *integrator, int64_t time, uint64_t value) {
    ws_integrator_counter *counter = &integrator->counter;
    advance_by_power(integrator, time);
    counter->value = value;
    counter->read_at = counter->moved_at = time;
    counter->overtaken = false;
    counter->ahead = 0;
    counter->suspect_at = 0;
    ws_cadence_interrupt(&counter->cadence);
}

static bool counter_is_frozen(const ws_integrator *integrator, int64_t time) {
    int64_t usual = WS_MAX(integrator->counter.cadence.period, integrator->period);
    return time - integrator->counter.moved_at > WS_MAX(2 * WS_SECOND, 4 * usual);
}

/* NAN if the counter cannot have come to `value` by counting. */
static double counter_growth(const ws_integrator *integrator, int64_t time, uint64_t value) {
    const ws_integrator_counter *counter = &integrator->counter;
    int64_t elapsed = WS_MAX(time - counter->moved_at, WS_SECOND);
    if (value >= counter->value) {
        double growth = (double)(value - counter->value);
        return growth <= microjoules_of(MOST_WATTS, elapsed) ? growth : NAN;
    }
    if (counter->value > integrator->range)
        return NAN;
    double growth = (double)(integrator->range - counter->value + value);
    double most_watts = fmax(MOST_WATTS_OVER_A_WRAP, 10 * counter->watts);
    return growth <= microjoules_of(most_watts, elapsed) ? growth : NAN;
}

static bool may_have_lapped(const ws_integrator *integrator, int64_t time) {
    int64_t unread = time - integrator->counter.read_at;
    return integrator->range && unread > ws_integrator_longest_gap(integrator) &&
           microjoules_of(2 * integrator->counter.watts, unread) > (double)integrator->range;
}

/* A counter that steps more slowly than it is read is stale by a varying time. Its step lies
 * between the last two readings, and most likely whole periods after the step before. */
static int64_t time_of_step(const ws_integrator *integrator, int64_t time) {
    const ws_integrator_counter *counter = &integrator->counter;
    int64_t period = counter->cadence.period;
    int64_t middle = counter->read_at + (time - counter->read_at) / 2;
    if (!period)
        return counter->read_at > counter->moved_at ? middle : time;
    if (period < integrator->period * 5 / 4)
        return time;
    int64_t earliest = WS_MAX(counter->read_at, time - period);
    int64_t likely = earliest + (time - earliest) / 2;
    int64_t steps = WS_MAX(1, (likely - integrator->last.time + period / 2) / period);
    int64_t expected = integrator->last.time + steps * period;
    return WS_MIN(WS_MAX(expected, earliest + 1), time);
}

static void add_step(ws_integrator *integrator, int64_t time, double growth) {
    ws_integrator_counter *counter = &integrator->counter;
    if (time - counter->read_at > 2 * integrator->period)
        ws_cadence_interrupt(&counter->cadence);
    double counted = fmin(growth, counter->ahead);
    counter->ahead -= counted;
    growth -= counted;
    int64_t stepped = time_of_step(integrator, time);
    int64_t length = stepped - integrator->last.time;
    double by_power = power_since_last(integrator, stepped);
    if (!isnan(by_power) && counter->steps == 0) {
        /* The first step began before the first reading. */
        if (length < WS_SECOND / 4 &&
            growth < microjoules_of(integrator->power.watts, WS_SECOND / 2))
            growth = fmin(growth, by_power);
    } else if (!isnan(by_power)) {
        integrator->compared.time += length;
        integrator->compared.counter_microjoules += growth;
        integrator->compared.power_microjoules += by_power;
    }
    advance(integrator, stepped, growth);
    counter->watts = growth * 1e3 / (double)WS_MAX(length, integrator->period);
    counter->steps++;
    ws_cadence_changed(&counter->cadence, time);
}

/* True if the counter stood still and now moves again, without the energy of the standstill. */
static bool skipped_standstill(const ws_integrator *integrator, int64_t time, double growth) {
    const ws_integrator_counter *counter = &integrator->counter;
    return counter_is_frozen(integrator, counter->read_at) &&
           10 * growth < microjoules_of(counter->watts, time - counter->moved_at);
}

static void take_counter(ws_integrator *integrator, int64_t time, uint64_t value) {
    ws_integrator_counter *counter = &integrator->counter;
    if (counter->suspect_at && isnan(counter_growth(integrator, time, value))) {
        integrator->has_reset = true;
        rebase_counter(integrator, counter->suspect_at, counter->suspect);
    }
    counter->suspect_at = 0;
    double growth = counter_growth(integrator, time, value);
    if (counter->read_at && value == counter->value) {
        counter->read_at = time;
        integrator->has_frozen |= counter_is_frozen(integrator, time);
    } else if (!counter->read_at || counter->overtaken || may_have_lapped(integrator, time) ||
               skipped_standstill(integrator, time, growth)) {
        rebase_counter(integrator, time, value);
    } else if (isnan(growth)) {
        counter->suspect = value;
        counter->suspect_at = time;
    } else {
        add_step(integrator, time, growth);
        counter->value = value;
        counter->read_at = counter->moved_at = time;
    }
}

void ws_integrator_take(ws_integrator *integrator, int64_t time, const ws_reading *reading) {
    bool counting = reading->has_counter || integrator->counter.read_at;
    if (!integrator->last.time)
        integrator->last.time = time;
    /* A mean tells of the middle of its window. */
    int64_t power_time =
        counting ? time : WS_MAX(time - integrator->window / 2, integrator->last.time);
    if (reading->has_power)
        take_power(integrator, power_time, reading->watts);
    if (reading->has_counter)
        take_counter(integrator, time, reading->microjoules);
    if (reading->has_power && (!counting || counter_is_frozen(integrator, time))) {
        advance_by_power(integrator, power_time);
        integrator->counter.overtaken = true;
    }
    integrator->read_at = time;
}

void ws_integrator_finish(ws_integrator *integrator, int64_t time) {
    if (!integrator->last.time)
        return;
    ws_integrator_counter *counter = &integrator->counter;
    ws_integrator_point before = integrator->last;
    bool stepping = counter->read_at >= time && !counter_is_frozen(integrator, time) &&
                    integrator->last.time > integrator->emitted_at && counter->steps > 0;
    if (integrator->read_at < time)
        advance(integrator, time, NAN);
    else if (stepping && isnan(power_since_last(integrator, integrator->read_at)))
        integrator->last.time =
            integrator->read_at; /* the last step also stands for the one under way */
    else
        advance_by_power(integrator, integrator->read_at);
    counter->ahead += integrator->last.microjoules - before.microjoules;
    counter->gave_gap = integrator->last.missed > before.missed;
    ws_integrator_flush(integrator);
}

ws_integrator_handover ws_integrator_hand_over(const ws_integrator *integrator) {
    const ws_integrator_counter *counter = &integrator->counter;
    return (ws_integrator_handover){.has_counter = counter->read_at && !counter->overtaken &&
                                                   !counter->gave_gap,
                                    .counter = counter->value,
                                    .ahead = counter->ahead,
                                    .watts = integrator->power.watts};
}

static void forget_readings(ws_integrator *integrator, double watts) {
    int64_t time = watts > 0 ? integrator->last.time : 0;
    integrator->counter = (ws_integrator_counter){0};
    integrator->power = (ws_integrator_power){
        .since = time, .time = time, .watts = watts, .least_watts = watts, .most_watts = watts};
}

void ws_integrator_drop_counter(ws_integrator *integrator) {
    forget_readings(integrator, integrator->power.watts);
}

void ws_integrator_resume(ws_integrator *integrator, ws_integrator_point point,
                          const ws_integrator_handover *handover) {
    integrator->last = point;
    integrator->read_at = point.time;
    integrator->emitted_at = 0;
    forget_readings(integrator, handover->watts);
    if (handover->has_counter)
        integrator->counter = (ws_integrator_counter){.value = handover->counter,
                                                      .read_at = point.time,
                                                      .moved_at = point.time,
                                                      .ahead = handover->ahead,
                                                      .steps = 1};
}

static int64_t resolution_of(const ws_integrator *integrator, bool counting) {
    const ws_integrator_counter *counter = &integrator->counter;
    if (counting)
        return counter->cadence.period ? counter->cadence.period
                                       : counter->read_at - counter->moved_at;
    /* A steady load changes the value rarely, whatever the sensor could do. */
    const ws_cadence *cadence = &integrator->power.cadence;
    bool learned = cadence->count >= 4 && cadence->period < 2 * WS_SECOND;
    return WS_MAX(integrator->window, learned ? cadence->period : 0);
}

void ws_integrator_describe(const ws_integrator *integrator, ws_channel_record *channel) {
    bool counting = integrator->counter.read_at && !integrator->counter.overtaken;
    int64_t resolution = WS_MAX(integrator->period, resolution_of(integrator, counting));
    channel->resolution = (uint64_t)resolution;
    channel->flags |= counting ? WS_CHANNEL_COUNTER : 0;

    /* Power lags behind the counter, which in a short run is no disagreement. */
    double by_counter = integrator->compared.counter_microjoules;
    double by_power = integrator->compared.power_microjoules;
    double swing = integrator->power.most_watts - integrator->power.least_watts;
    double lag = microjoules_of(swing, integrator->window / 2 + resolution);
    double difference = fabs(by_counter - by_power);
    if (integrator->compared.time >= 10 * resolution &&
        (difference > lag || difference < 0.1 * fmin(by_counter, by_power))) {
        channel->counter_joules = by_counter * 1e-6;
        channel->power_joules = by_power * 1e-6;
    }
}
