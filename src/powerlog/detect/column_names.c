#include "powerlog/detect/column_names.h"

#include "powerlog/text/number.h"
#include "powerlog/text/split.h"
#include "powerlog/text/timestamp.h"
#include "support/buffer.h"
#include "support/text.h"

#include <string.h>

typedef enum meaning {
    POWER,
    ENERGY,
    PER_STEP,
    NOT_CONSUMPTION,
    OTHER_QUANTITY,
    GPU,
    CPU,
    MEMORY,
    PLATFORM,
    TOTAL,
    CPU_PART,
    PART,
    AVERAGE,
    INSTANT,
    PLACEHOLDER,
    TIME,
    EPOCH,
    LABEL,
    HOST,
    DEVICE,
    TILE,
    FILLER,
    MEANINGS
} meaning;

static const char *const vocabulary[MEANINGS] = {
    [POWER] = "power powers pwr pow wattage leistung leistungsaufnahme puissance potencia potenza "
              "pot\xc3\xaancia \xe5\x8a\x9f\xe7\x8e\x87 \xe5\x8a\x9f\xe8\x80\x97",
    [ENERGY] = "energy energie energia",
    [PER_STEP] = "delta interval step diff increment",
    [NOT_CONSUMPTION] =
        "limit limits lim cap capping max min maximum minimum peak tdp pl psyspl "
        "default enforced requested factor pf apparent aprt reactive va kva var kvar "
        "scheinleistung blindleistung leistungsfaktor % percent pct ratio range "
        "budget target threshold per efficiency cost price std stddev deviation "
        "normalized remaining capacity rated returned yesterday charge smoothing "
        "inforom setpoint idle baseline pcap fct cyc predicted limite l\xc3\xadmite grenze",
    [OTHER_QUANTITY] = "state status mode management throttle throttling violation viol reason "
                       "reasons brake profile source plan level on save saving error errors temp "
                       "temperature util utilization utilisation load freq frequency clock clk mhz "
                       "volt volts voltage amp amps fan mib mb bytes count samples yes",
    [GPU] = "gpu gpus card board graphics tbp tgp nvml nvidia",
    [CPU] = "cpu cpus package pkg pacakge processor socket rapl",
    [MEMORY] = "dram ram memory mem",
    [PLATFORM] = "system sys platform psys wall node module ipmi host server machine",
    [TOTAL] = "total tot ptot overall combined sum all gesamt",
    [CPU_PART] = "core cores cor ia pp gt gfx uncore igpu",
    [PART] = "soc chip rail rails pin slot pcie agent process pid",
    [AVERAGE] = "average avg mean smoothed",
    [INSTANT] = "instant instantaneous inst",
    [PLACEHOLDER] = "value reading",
    [TIME] = "time timestamp timestamps ts t date datetime stamp unix elapsed uptime duration zeit "
             "datum uhrzeit \xe6\x97\xb6\xe9\x97\xb4",
    [EPOCH] = "epoch",
    [LABEL] = "name label metric",
    [HOST] = "host hostname node machine server",
    [DEVICE] = "gpu card device dev index idx id uuid guid entity bus bdf serial minor socket "
               "package domain zone sensor channel outlet rank component plug meter cuda",
    [TILE] = "tile",
    [FILLER] =
        "draw drawn usage used consumed consumption cumulative cum accumulated accumulator "
        "counter current cur active act real now measured raw in of the since start today number "
        "num no nr pci local utc relative rel day",
};

static const struct {
    const char *names;
    ws_quantity quantity;
    double scale;
} units[] = {
    {"w watt watts", WS_POWER, 1},
    {"mw mwatt mwatts milliwatt milliwatts", WS_POWER, 1e-3},
    {"uw \xc2\xb5w \xce\xbcw uwatts microwatt microwatts", WS_POWER, 1e-6},
    {"kw kilowatt kilowatts", WS_POWER, 1e3},
    {"j joule joules ws", WS_COUNTER, 1},
    {"mj mjoules millijoule millijoules", WS_COUNTER, 1e-3},
    {"uj \xc2\xb5j \xce\xbcj ujoules microjoule microjoules", WS_COUNTER, 1e-6},
    {"nj nanojoules", WS_COUNTER, 1e-9},
    {"kj kilojoule kilojoules", WS_COUNTER, 1e3},
    {"mwh", WS_COUNTER, 3.6},
    {"wh w\xc2\xb7h watthours", WS_COUNTER, 3600},
    {"kwh kw\xc2\xb7h", WS_COUNTER, 3.6e6},
};

static const struct {
    const char *names;
    int64_t nanoseconds;
} time_units[] = {
    {"s sec secs second seconds", WS_SECOND},
    {"ms msec millis millisecond milliseconds", WS_MILLISECOND},
    {"us \xc2\xb5s usec micros microseconds", WS_MICROSECOND},
    {"ns nsec nanos nanoseconds", 1},
    {"min mins minute minutes", WS_MINUTE},
    {"h hr hrs hour hours", WS_HOUR},
};

/* Words that are found inside longer ones, as in "PkgWatt" and "gpupower". */
static const char *const stems[] = {"power",  "energy",    "pwr",   "milliwatt", "watt",
                                    "joule",  "timestamp", "time",  "gpu",       "cpu",
                                    "device", "tile",      "limit", "grenze"};

typedef struct words {
    ws_cell items[WS_LONGEST_NAME];
    size_t count;
    int index;
    const char *text;    /* in lower case */
    const char *written; /* the same, as the log has it */
} words;

bool ws_parse_unit(ws_cell text, ws_quantity *quantity, double *scale) {
    if (ws_cell_size(text) > 2 && ws_is_one_of(*text.start, "[("))
        text = (ws_cell){text.start + 1, text.end - 1};
    for (size_t i = 0; i < WS_COUNT(units); i++)
        if (ws_cell_among(text, units[i].names)) {
            *quantity = units[i].quantity;
            *scale = units[i].scale;
            return true;
        }
    return false;
}

int64_t ws_time_unit(ws_cell word) {
    for (size_t i = 0; i < WS_COUNT(time_units); i++)
        if (ws_cell_among(word, time_units[i].names))
            return time_units[i].nanoseconds;
    return 0;
}

int64_t ws_read_duration(ws_cell cell, char decimal_mark, int64_t unit) {
    ws_number number;
    ws_timestamp stamp;
    int64_t duration = WS_NO_DURATION;
    if (ws_scan_number(cell, decimal_mark, &number)) {
        unit = ws_cell_size(number.suffix) ? ws_time_unit(number.suffix) : unit;
        if (unit)
            ws_number_scaled(&number, unit, &duration);
    } else if (ws_parse_timestamp(cell, &stamp) && !stamp.month && !stamp.no_seconds) {
        duration = stamp.clock;
    }
    return duration >= 0 && duration <= WS_LONGEST_DURATION ? duration : WS_NO_DURATION;
}

static unsigned meanings_of(ws_cell word) {
    unsigned found = 0;
    for (unsigned i = 0; i < MEANINGS; i++)
        found |= (unsigned)ws_cell_among(word, vocabulary[i]) << i;
    return found;
}

/* Where a known word ends inside "elapsedMs" or "drawW"; else NULL. */
static const char *find_hump(const words *list, ws_cell word) {
    for (const char *p = word.start + 2; p < word.end; p++) {
        const char *written = list->written + (p - list->text);
        if (written[0] != p[0] && written[-1] == p[-1] && meanings_of((ws_cell){word.start, p}))
            return p;
    }
    return NULL;
}

static void add_word(words *list, ws_cell word) {
    ws_quantity quantity;
    double scale;
    if (word.start == word.end)
        return;
    for (size_t i = 0; i < WS_COUNT(stems); i++) {
        size_t size = strlen(stems[i]);
        const char *stem = memmem(word.start, ws_cell_size(word), stems[i], size);
        if (!stem || size == ws_cell_size(word))
            continue;
        if (meanings_of(word) || ws_parse_unit(word, &quantity, &scale))
            break;
        size += stem + size + 1 == word.end && stem[size] == 's' && strstr(stems[i], "watt");
        add_word(list, (ws_cell){word.start, stem});
        list->items[list->count++] = (ws_cell){stem, stem + size};
        add_word(list, (ws_cell){stem + size, word.end});
        return;
    }
    const char *hump = meanings_of(word) ? NULL : find_hump(list, word);
    list->items[list->count++] = (ws_cell){word.start, hump ? hump : word.end};
    if (hump)
        add_word(list, (ws_cell){hump, word.end});
}

static void find_words(const char *text, const char *written, words *list) {
    list->count = 0;
    list->index = -1;
    list->text = text;
    list->written = written;
    for (const char *p = text; *p;) {
        const char *start = p;
        int number = 0;
        for (; ws_is_digit(*p); p++)
            number = (number * 10 + (*p - '0')) % 1000000;
        if (p > start) {
            list->index = list->index < 0 ? number : (list->index * 1000 + number) % 1000000;
            continue;
        }
        while (ws_is_letter(*p) || (unsigned char)*p >= 0x80)
            p++;
        if (p > start || *p++ == '%')
            add_word(list, (ws_cell){start, p});
    }
}

#define HAS(set, meaning) (((set) >> (meaning)&1) != 0)

/* The W of "w/s" or "gflops/w" is no unit: a single letter must come last, or by brackets. */
static bool take_unit(const words *list, size_t i, ws_traits *traits) {
    ws_cell word = list->items[i];
    /* "W*s" is energy, and "J/s" power. */
    if (traits->quantity && word.start == list->items[i - 1].end + 1 &&
        ws_time_unit(word) == WS_SECOND &&
        (word.start[-1] == '/') != (traits->quantity == WS_POWER) &&
        ws_parse_unit(list->items[i - 1], &traits->quantity, &traits->scale)) {
        traits->quantity = traits->quantity == WS_POWER ? WS_COUNTER : WS_POWER;
        return true;
    }
    if (i && word.start[-1] == '/' && ws_cell_size(list->items[i - 1]) > 1 &&
        !meanings_of(list->items[i - 1]))
        return false;
    bool bracketed = (word.start > list->text && ws_is_one_of(word.start[-1], "[(")) ||
                     (i && word.end[0] == ' ' && word.end[1] == '(');
    bool before_device = i + 2 == list->count && ws_cell_among(list->items[i + 1], "gpu cpu avg");
    if (ws_cell_size(word) == 1 && i + 1 < list->count && !bracketed && !before_device)
        return false;
    if (traits->quantity == WS_POWER && ws_time_unit(word) == WS_HOUR) {
        traits->quantity = WS_COUNTER;
        traits->scale *= 3600;
        return true;
    }
    return ws_parse_unit(word, &traits->quantity, &traits->scale);
}

static void set_quantity(ws_traits *traits, unsigned seen, const words *list) {
    bool other_unit = list->count > 1 &&
                      ws_cell_among(list->items[list->count - 1], "v mv ma \xc2\xb0\x63 hz db dbm");
    traits->vetoed = HAS(seen, NOT_CONSUMPTION) ||
                     (!traits->quantity && (HAS(seen, OTHER_QUANTITY) || other_unit));
    if (!traits->quantity)
        traits->quantity = HAS(seen, ENERGY)  ? WS_COUNTER
                           : HAS(seen, POWER) ? WS_POWER
                                              : WS_NO_QUANTITY;
    if (traits->quantity == WS_COUNTER && HAS(seen, PER_STEP))
        traits->quantity = WS_STEP_ENERGY;
}

static void set_scope(ws_traits *traits, unsigned seen) {
    traits->kind = HAS(seen, GPU)                            ? WS_CHANNEL_GPU
                   : HAS(seen, MEMORY)                       ? WS_CHANNEL_MEMORY
                   : HAS(seen, CPU) || HAS(seen, CPU_PART)   ? WS_CHANNEL_CPU
                   : HAS(seen, PLATFORM) && !HAS(seen, PART) ? WS_CHANNEL_PLATFORM
                                                             : WS_CHANNEL_OTHER;
    traits->part = HAS(seen, PART) || HAS(seen, CPU_PART) || (HAS(seen, GPU) && HAS(seen, MEMORY));
    traits->total = HAS(seen, TOTAL);
    traits->average = HAS(seen, AVERAGE);
    traits->instant = HAS(seen, INSTANT);
}

static size_t count_words(const words *list, const char *wanted) {
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += ws_cell_among(list->items[i], wanted);
    return count;
}

static ws_column_role role_of(const words *list, const ws_traits *traits, unsigned seen) {
    if (traits->quantity || HAS(seen, NOT_CONSUMPTION) || HAS(seen, AVERAGE))
        return WS_NO_ROLE;
    size_t others = list->count - count_words(list, "id name uuid number num no index idx");
    if (others == 1 && list->index < 0) {
        if (count_words(list, "run runid runname experiment trial job jobid session repetition"))
            return WS_RUN_NAME;
        if (count_words(list, "epoch epochs round"))
            return WS_EPOCH_NUMBER;
    }
    bool of_time = traits->time_unit || HAS(seen, TIME);
    if (count_words(list, "duration dur dauer") ||
        (count_words(list, "interval delta dt") && (of_time || list->count == 1)))
        return WS_DURATION;
    if ((of_time || list->count == 1) && !count_words(list, "since from")) {
        if (count_words(list, "start started begin"))
            return WS_START_TIME;
        if (count_words(list, "end ended stop finish finished"))
            return WS_END_TIME;
    }
    if (HAS(seen, EPOCH) && of_time)
        return WS_DURATION;
    return count_words(list, "time elapsed seconds secs latency") ? WS_CLOCK_OR_DURATION
                                                                  : WS_NO_ROLE;
}

ws_traits ws_describe(ws_cell name) {
    char written[WS_LONGEST_NAME];
    char text[WS_LONGEST_NAME] = {0};
    ws_cell_copy(name, written, sizeof written);
    for (size_t i = 0; written[i]; i++)
        text[i] = ws_lower(written[i]);
    words list;
    find_words(text, written, &list);

    const unsigned key_words = 1U << HOST | 1U << DEVICE | 1U << TILE | 1U << FILLER;
    ws_traits traits = {.index = list.index};
    unsigned seen = 0;
    bool only_key_words = list.index < 0;
    bool only_label_words = list.index < 0;
    bool only_time_words = true;
    for (size_t i = 0; i < list.count; i++) {
        ws_cell word = list.items[i];
        unsigned found = meanings_of(word);
        int64_t time_unit = ws_time_unit(word);
        seen |= found;
        only_key_words &= (found & key_words) != 0;
        only_label_words &= (found & (key_words | 1U << LABEL)) != 0;
        only_time_words &= time_unit || HAS(found, TIME) || HAS(found, FILLER);
        traits.time_unit = time_unit ? time_unit : traits.time_unit;
        if (!take_unit(&list, i, &traits) && (!found || HAS(found, LABEL) || HAS(found, PART) ||
                                              HAS(found, CPU_PART) || HAS(found, OTHER_QUANTITY)))
            traits.rest = traits.rest * 31 + ws_hash(word.start, ws_cell_size(word));
    }
    set_quantity(&traits, seen, &list);
    set_scope(&traits, seen);
    traits.role = role_of(&list, &traits, seen);
    traits.cumulative = count_words(&list, "cumulative cum accumulated counter far since running");
    traits.placeholder = seen == 1U << PLACEHOLDER && !traits.rest;
    traits.time = !traits.quantity && !HAS(seen, PER_STEP) &&
                  (HAS(seen, TIME) || HAS(seen, EPOCH) || (only_time_words && traits.time_unit));
    traits.unix_only = HAS(seen, EPOCH) && !HAS(seen, TIME) && !traits.time_unit;
    traits.label = only_label_words && HAS(seen, LABEL) && !HAS(seen, HOST);
    if (only_key_words && !traits.quantity && !strstr(text, "pci.d"))
        traits.key = HAS(seen, TILE)     ? WS_TILE_KEY
                     : HAS(seen, HOST)   ? WS_HOST_KEY
                     : HAS(seen, DEVICE) ? WS_DEVICE_KEY
                                         : WS_NO_KEY;
    return traits;
}
