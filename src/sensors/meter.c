#include "sensors/meter.h"

#include "support/clock.h"

#include <math.h>

/* No CPU or GPU draws as much as the first, and no sensor of any kind sees the second. */
#define MOST_WATTS_OVER_A_WRAP 2e3
#define MOST_WATTS 1e5

static double microjoules_of(double watts, int64_t time) { return watts * (double)time * 1e-3; }

static void emit_last(ws_meter *meter) {
    if (meter->last.time > meter->emitted_at)
        meter->emit(meter->context, meter->last);
    meter->emitted_at = meter->last.time;
}

static int64_t longest_gap(const ws_meter *meter) {
    return WS_MAX(WS_SECOND / 2, 4 * meter->period) + meter->window / 2;
}

static double power_integral_at(const ws_meter *meter, int64_t time) {
    return meter->power.microjoules + microjoules_of(meter->power.watts, time - meter->power.time);
}

/* The integral of the power readings from the last point to `time`; NAN if they have a gap. */
static double power_since_last(const ws_meter *meter, int64_t time) {
    const ws_meter_power *power = &meter->power;
    if (!power->since || power->since > meter->last.time || time - power->time > longest_gap(meter))
        return NAN;
    return fmax(0, power_integral_at(meter, time) - power->at_last_point);
}

/* `microjoules` is NAN where they are unknown. */
static void advance(ws_meter *meter, int64_t time, double microjoules) {
    if (time > meter->last.time) {
        emit_last(meter);
        meter->last.missed += isnan(microjoules) ? time - meter->last.time : 0;
        meter->last.time = time;
        meter->power.at_last_point = power_integral_at(meter, time);
    }
    meter->last.microjoules += isnan(microjoules) ? 0 : microjoules;
}

static void advance_by_power(ws_meter *meter, int64_t time) {
    advance(meter, time, power_since_last(meter, time));
}

static void take_power(ws_meter *meter, int64_t time, double watts) {
    ws_meter_power *power = &meter->power;
    if (!power->since || time - power->time > longest_gap(meter)) {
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

static void rebase_counter(ws_meter *meter, int64_t time, uint64_t value) {
    ws_meter_counter *counter = &meter->counter;
    advance_by_power(meter, time);
    counter->value = value;
    counter->read_at = counter->moved_at = time;
    counter->overtaken = false;
    counter->suspect_at = 0;
    ws_cadence_interrupt(&counter->cadence);
}

static bool counter_is_frozen(const ws_meter *meter, int64_t time) {
    int64_t usual = WS_MAX(meter->counter.cadence.period, meter->period);
    return time - meter->counter.moved_at > WS_MAX(2 * WS_SECOND, 4 * usual);
}

/* NAN if the counter cannot have come to `value` by counting. */
static double counter_growth(const ws_meter *meter, int64_t time, uint64_t value) {
    const ws_meter_counter *counter = &meter->counter;
    int64_t elapsed = WS_MAX(time - counter->moved_at, WS_SECOND);
    if (value >= counter->value) {
        double growth = (double)(value - counter->value);
        return growth <= microjoules_of(MOST_WATTS, elapsed) ? growth : NAN;
    }
    if (counter->value > meter->range)
        return NAN;
    double growth = (double)(meter->range - counter->value + value);
    double most_watts = fmax(MOST_WATTS_OVER_A_WRAP, 10 * counter->watts);
    return growth <= microjoules_of(most_watts, elapsed) ? growth : NAN;
}

static bool may_have_lapped(const ws_meter *meter, int64_t time) {
    int64_t unread = time - meter->counter.read_at;
    return meter->range && unread > longest_gap(meter) &&
           microjoules_of(2 * meter->counter.watts, unread) > (double)meter->range;
}

/* A counter that steps more slowly than it is read is stale by a varying time. Its step lies
 * between the last two readings, and most likely whole periods after the step before. */
static int64_t time_of_step(const ws_meter *meter, int64_t time) {
    const ws_meter_counter *counter = &meter->counter;
    int64_t period = counter->cadence.period;
    int64_t middle = counter->read_at + (time - counter->read_at) / 2;
    if (!period)
        return counter->read_at > counter->moved_at ? middle : time;
    if (period < meter->period * 5 / 4)
        return time;
    int64_t earliest = WS_MAX(counter->read_at, time - period);
    int64_t likely = earliest + (time - earliest) / 2;
    int64_t steps = WS_MAX(1, (likely - meter->last.time + period / 2) / period);
    int64_t expected = meter->last.time + steps * period;
    return WS_MIN(WS_MAX(expected, earliest + 1), time);
}

static void add_step(ws_meter *meter, int64_t time, double growth) {
    ws_meter_counter *counter = &meter->counter;
    if (time - counter->read_at > 2 * meter->period)
        ws_cadence_interrupt(&counter->cadence);
    int64_t stepped = time_of_step(meter, time);
    int64_t length = stepped - meter->last.time;
    double by_power = power_since_last(meter, stepped);
    if (!isnan(by_power) && counter->steps == 0) {
        /* The first step began before the first reading. */
        if (length < WS_SECOND / 4 && growth < microjoules_of(meter->power.watts, WS_SECOND / 2))
            growth = fmin(growth, by_power);
    } else if (!isnan(by_power)) {
        meter->compared.time += length;
        meter->compared.counter_microjoules += growth;
        meter->compared.power_microjoules += by_power;
    }
    advance(meter, stepped, growth);
    counter->watts = growth * 1e3 / (double)WS_MAX(length, meter->period);
    counter->steps++;
    ws_cadence_changed(&counter->cadence, time);
}

/* After a standstill it goes on as if no time had passed. */
static bool skipped_standstill(const ws_meter *meter, int64_t time, double growth) {
    const ws_meter_counter *counter = &meter->counter;
    return counter_is_frozen(meter, counter->read_at) &&
           10 * growth < microjoules_of(counter->watts, time - counter->moved_at);
}

static void take_counter(ws_meter *meter, int64_t time, uint64_t value) {
    ws_meter_counter *counter = &meter->counter;
    if (counter->suspect_at && isnan(counter_growth(meter, time, value))) {
        meter->has_reset = true;
        rebase_counter(meter, counter->suspect_at, counter->suspect);
    }
    counter->suspect_at = 0;
    double growth = counter_growth(meter, time, value);
    if (counter->read_at && value == counter->value) {
        counter->read_at = time;
        meter->has_frozen |= counter_is_frozen(meter, time);
    } else if (!counter->read_at || counter->overtaken || may_have_lapped(meter, time) ||
               skipped_standstill(meter, time, growth)) {
        rebase_counter(meter, time, value);
    } else if (isnan(growth)) {
        counter->suspect = value;
        counter->suspect_at = time;
    } else {
        add_step(meter, time, growth);
        counter->value = value;
        counter->read_at = counter->moved_at = time;
    }
}

void ws_meter_take(ws_meter *meter, int64_t time, const ws_reading *reading) {
    bool counting = reading->has_counter || meter->counter.read_at;
    if (!meter->last.time)
        meter->last.time = time;
    /* A mean tells of the middle of its window. */
    int64_t power_time = counting ? time : WS_MAX(time - meter->window / 2, meter->last.time);
    if (reading->has_power)
        take_power(meter, power_time, reading->watts);
    if (reading->has_counter)
        take_counter(meter, time, reading->microjoules);
    if (reading->has_power && (!counting || counter_is_frozen(meter, time))) {
        advance_by_power(meter, power_time);
        meter->counter.overtaken = true;
    }
    meter->read_at = time;
}

void ws_meter_finish(ws_meter *meter, int64_t time) {
    if (!meter->last.time)
        return;
    const ws_meter_counter *counter = &meter->counter;
    bool stepping = counter->read_at >= time && !counter_is_frozen(meter, time) &&
                    meter->last.time > meter->emitted_at && counter->steps > 0;
    if (meter->read_at < time)
        advance(meter, time, NAN);
    else if (stepping && isnan(power_since_last(meter, meter->read_at)))
        meter->last.time = meter->read_at; /* the last step also stands for the one under way */
    else
        advance_by_power(meter, meter->read_at);
    emit_last(meter);
}

static int64_t resolution_of(const ws_meter *meter, bool counting) {
    const ws_meter_counter *counter = &meter->counter;
    if (counting)
        return counter->cadence.period ? counter->cadence.period
                                       : counter->read_at - counter->moved_at;
    /* A steady load changes the value rarely, whatever the sensor could do. */
    const ws_cadence *cadence = &meter->power.cadence;
    bool learned = cadence->count >= 4 && cadence->period < 2 * WS_SECOND;
    return WS_MAX(meter->window, learned ? cadence->period : 0);
}

void ws_meter_describe(const ws_meter *meter, ws_channel_record *channel) {
    bool counting = meter->counter.read_at && !meter->counter.overtaken;
    int64_t resolution = WS_MAX(meter->period, resolution_of(meter, counting));
    channel->resolution = (uint64_t)resolution;
    channel->flags |= counting ? WS_CHANNEL_COUNTER : 0;

    /* Power lags behind the counter, which in a short run is no disagreement. */
    double by_counter = meter->compared.counter_microjoules;
    double by_power = meter->compared.power_microjoules;
    double swing = meter->power.most_watts - meter->power.least_watts;
    double lag = microjoules_of(swing, meter->window / 2 + resolution);
    double difference = fabs(by_counter - by_power);
    if (meter->compared.time >= 10 * resolution &&
        (difference > lag || difference < 0.1 * fmin(by_counter, by_power))) {
        channel->counter_joules = by_counter * 1e-6;
        channel->power_joules = by_power * 1e-6;
    }
}
