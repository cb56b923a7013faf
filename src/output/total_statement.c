#include "output/total.h"

#include "support/units.h"

#include <math.h>
#include <string.h>

/* What goes before item `index` of "a, b and c". */
static const char *joint(size_t index, size_t count) {
    return index == 0 ? "" : (index + 1 == count ? " and " : ", ");
}

static ws_buffer *put_runs(ws_buffer *out, const char *before, size_t count) {
    ws_buffer_printf(out, "%s%s run%s", before, ws_show_count(count).text, count == 1 ? "" : "s");
    return out;
}

static void put_runs_and_hardware(ws_buffer *out, const ws_total *total) {
    static const char *const endings[] = {[WS_STATUS_CRASHED] = "crashed",
                                          [WS_STATUS_FAILED] = "failed",
                                          [WS_STATUS_RUNNING] = "still running"};
    put_runs(out, "This work comprised ", total->runs);
    size_t listed = 0;
    for (size_t status = WS_STATUS_CRASHED; status < WS_COUNT(endings); status++)
        if (total->by_status[status])
            ws_buffer_printf(out, "%s%zu %s", listed++ ? ", " : " (", total->by_status[status],
                             endings[status]);
    ws_buffer_printf(out, "%s, which took %s in total", listed ? ")" : "",
                     ws_show_seconds(total->seconds).text);
    for (size_t i = 0; i < total->hardware_count; i++) {
        const ws_hardware *hardware = &total->hardware[i];
        ws_buffer_printf(out, "%s%zu × %s (%s)", i ? joint(i, total->hardware_count) : ", on ",
                         hardware->count, hardware->model,
                         ws_show_device_time(hardware->seconds).text);
    }
    ws_buffer_text(out, ".");
}

/* The models of the devices with this source, or the methods of the estimates, each once. */
static void put_devices(ws_buffer *out, const ws_shared_devices *devices, ws_source source) {
    ws_names names = {0};
    for (size_t i = 0; i < devices->keys.count; i++) {
        const ws_shared_device *device = &devices->items[i];
        const char *name =
            source == WS_ESTIMATED && *device->method ? device->method : device->model;
        if (device->source == source && (source == WS_ESTIMATED || device->read.settled))
            out->failed |= ws_names_add(&names, name) == WS_NO_NAME;
    }
    for (size_t i = 0; i < names.count; i++)
        ws_buffer_printf(out, "%s%s", i ? joint(i, names.count) : " (", names.texts[i]);
    ws_buffer_text(out, names.count ? ")" : "");
    ws_names_free(&names);
}

static void put_energy(ws_buffer *out, const ws_total *total) {
    const ws_shared_devices *devices = &total->devices;
    const struct {
        ws_source source;
        double joules;
        const char *how;
    } parts[] = {{WS_MEASURED, devices->measured_joules, "measured by hardware sensors"},
                 {WS_FROM_LOG, devices->logged_joules, "read from power logs"},
                 {WS_ESTIMATED, devices->estimated_joules, "estimated"}};
    size_t count = (size_t)__builtin_popcount(total->sources);
    ws_buffer_printf(out, " The energy recorded with wattspan was %s (%s), %s",
                     ws_show_watt_hours(total->joules).text, ws_show_joules(total->joules).text,
                     count == 1 ? "all " : "of which ");
    for (size_t i = 0, listed = 0; i < WS_COUNT(parts); i++) {
        if (!(total->sources & parts[i].source))
            continue;
        if (count > 1)
            ws_buffer_printf(out, "%s%s was ", joint(listed++, count),
                             ws_show_watt_hours(parts[i].joules).text);
        ws_buffer_text(out, parts[i].how);
        put_devices(out, devices, parts[i].source);
    }
    ws_buffer_text(out, ".");
    if (total->joules < 0.995 * total->summed_joules)
        ws_buffer_text(out, " A device that several runs used at the same time is counted once.");
}

static void put_bill(ws_buffer *out, const ws_total *total, const ws_tariff *tariff) {
    ws_bill bill = ws_bill_for(total->joules, tariff);
    if (!isnan(bill.facility_joules))
        ws_buffer_printf(out, " With a power usage effectiveness (PUE) of %g, that comes to %s.",
                         tariff->pue, ws_show_watt_hours(bill.facility_joules).text);
    if (!isnan(bill.grams))
        ws_buffer_printf(out, " At %g g CO2e per kWh, the emissions were %s CO2e.",
                         tariff->grams_per_kwh, ws_show_grams(bill.grams).text);
    if (!isnan(bill.cost))
        ws_buffer_printf(out, " At a price of %g per kWh, the electricity cost %s.",
                         tariff->price_per_kwh, ws_show_cost(bill.cost).text);
}

static bool has_whole_machine(const ws_total *total) {
    for (size_t i = 0; i < total->hardware_count; i++)
        if (total->hardware[i].kind == WS_CHANNEL_PLATFORM ||
            total->hardware[i].kind == WS_CHANNEL_OTHER)
            return true;
    return false;
}

static void put_missing(ws_buffer *out, const ws_total *total, const ws_tariff *tariff) {
    if (total->covered_seconds < 0.995 * total->seconds) {
        ws_buffer_printf(out, " Readings are missing for %s of the runs' time",
                         ws_show_percent(1 - total->covered_seconds / total->seconds).text);
        if (total->without_energy)
            ws_buffer_text(put_runs(out, ", which includes ", total->without_energy),
                           " with no energy data");
        ws_buffer_text(out, ", and no energy is added for it.");
    } else if (total->without_energy) {
        ws_buffer_text(put_runs(out, " The energy of ", total->without_energy), " is missing.");
    }
    if (total->without_cpu)
        ws_buffer_text(put_runs(out, " The CPU's energy is missing for ", total->without_cpu), ".");
    ws_buffer_printf(out, " The total does not include %s%s.",
                     has_whole_machine(total)
                         ? "hardware other than that listed"
                         : "the rest of each machine, such as storage, network and fans",
                     isnan(tariff->pue) ? ", nor the facility's cooling and power losses" : "");
}

void ws_put_total_statement(ws_buffer *out, const ws_total *total, const ws_tariff *tariff) {
    put_runs_and_hardware(out, total);
    if (total->sources) {
        put_energy(out, total);
        put_bill(out, total, tariff);
        put_missing(out, total, tariff);
    } else {
        ws_buffer_text(out, " The energy is missing: none was measured or estimated.");
    }
    if (total->damaged)
        ws_buffer_text(put_runs(out, " Part of the record of ", total->damaged), " was damaged.");
    if (total->unreadable)
        ws_buffer_text(put_runs(out, " Missing from all these figures: ", total->unreadable),
                       " that could not be read.");
}
