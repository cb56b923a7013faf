/* Finds the columns that say which device a row is about. */
#include "powerlog/detect/sniffer.h"

#include <string.h>

enum { MOST_COUNTED = 65, HIGHEST_PLAUSIBLE_INDEX = 63 };

typedef struct spread {
    size_t distinct; /* up to MOST_COUNTED */
    size_t rarest;   /* rows of the rarest value */
    size_t commonest;
} spread;

static spread spread_of(const ws_sniffer *sniffer, size_t column) {
    ws_cell values[MOST_COUNTED];
    size_t counts[MOST_COUNTED] = {0};
    spread result = {.rarest = SIZE_MAX};
    for (size_t row = 0; row < sniffer->rows && result.distinct < MOST_COUNTED; row++) {
        ws_cell cell = ws_sampled_cell(sniffer, row, column);
        if (ws_cell_is_missing(cell))
            continue;
        size_t i = 0;
        while (i < result.distinct && !ws_cell_equal(values[i], cell))
            i++;
        values[i] = cell;
        counts[i]++;
        result.distinct += i == result.distinct;
    }
    for (size_t i = 0; i < result.distinct; i++) {
        result.rarest = WS_MIN(result.rarest, counts[i]);
        result.commonest = WS_MAX(result.commonest, counts[i]);
    }
    return result;
}

static bool holds_uuids(const ws_sniffer *sniffer, size_t column) {
    ws_cell cell = ws_sampled_cell(sniffer, 0, column);
    return ws_cell_size(cell) > 12 && memcmp(cell.start, "GPU-", 4) == 0;
}

/* Whether an unnamed column cycles through small numbers, as in 0, 1, 2, 0, 1, 2. */
static bool holds_indexes(const ws_sniffer *sniffer, size_t column) {
    const ws_facts *facts = &sniffer->facts[column];
    if (!ws_is_numeric(facts) || facts->decimals || facts->with_unit || facts->with_other_suffix ||
        facts->highest > HIGHEST_PLAUSIBLE_INDEX || sniffer->layout->width < 2)
        return false;
    size_t cycle = ws_column_cycle(sniffer, column);
    return cycle && facts->highest < (double)WS_MAX(cycle, 8);
}

/* "index" may number the rows, and "gpu" may be a load or a reading. */
static bool is_plausible_key(const ws_sniffer *sniffer, size_t column, spread values) {
    const ws_layout *layout = sniffer->layout;
    const ws_facts *facts = &sniffer->facts[column];
    if (!values.distinct || facts->with_unit || facts->with_other_suffix)
        return false;
    /* Any table with a time and a power passes as Zeus's until its values are looked at. */
    if (!ws_is_numeric(facts) ||
        (layout->format->kind == WS_CHANNEL_GPU && !layout->format->unconfirmed))
        return !facts->fractional;
    size_t time =
        layout->time.clock_column != WS_NO_COLUMN ? layout->time.clock_column : layout->time.column;
    bool times_repeat = time != WS_NO_COLUMN && sniffer->facts[time].changes + 1 < sniffer->rows;
    if (facts->fractional || (values.commonest == 1 && values.distinct > 1 &&
                              (!times_repeat || facts->highest + 1 >= (double)sniffer->rows)))
        return false;
    if (times_repeat && !facts->falls && values.distinct > values.commonest)
        return false; /* it numbers the rounds */
    if (!ws_cell_among(ws_cell_of(layout->names[column]), "gpu package socket"))
        return true;
    return facts->highest <= HIGHEST_PLAUSIBLE_INDEX &&
           (times_repeat || values.rarest * 3 >= values.commonest ||
            facts->changes < values.distinct);
}

static void find_named_keys(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    size_t best[WS_COUNT(layout->keys)] = {[WS_HOST_KEY] = 2, [WS_TILE_KEY] = 2};
    for (size_t column = 0; column < layout->width; column++) {
        ws_key_role role = layout->traits[column].key;
        if (holds_uuids(sniffer, column)) {
            role = WS_DEVICE_KEY;
            layout->uuid_column = column;
        } else if (!*layout->names[column] && !layout->titles &&
                   (holds_indexes(sniffer, column) ||
                    ws_cell_is_bus_id(ws_sampled_cell(sniffer, 0, column)))) {
            role = WS_DEVICE_KEY;
        }
        if (!role || ws_column_is_taken(layout, column))
            continue;
        spread values = spread_of(sniffer, column);
        /* Of keys that tell as many devices apart, an index gives the best names. */
        const ws_facts *facts = &sniffer->facts[column];
        size_t score = 2 * values.distinct +
                       (role == WS_DEVICE_KEY && ws_is_numeric(facts) &&
                        facts->highest <= HIGHEST_PLAUSIBLE_INDEX &&
                        (layout->keys[role] == WS_NO_COLUMN ||
                         ws_cell_among(ws_cell_of(layout->names[column]), "index gpu_index")));
        if (score > best[role] && is_plausible_key(sniffer, column, values)) {
            best[role] = score;
            layout->keys[role] = column;
        }
    }
}

/* Keys rows by a column of names rather than of ids if the names, such as "CPU Package" and "CPU
 * Cores", show which rows overlap. */
static void prefer_names(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    size_t *key = &layout->keys[WS_DEVICE_KEY];
    if (*key == WS_NO_COLUMN || layout->uuid_column != WS_NO_COLUMN || layout->format->kind)
        return;
    for (size_t column = 0; column < layout->width; column++) {
        size_t cycle = layout->traits[column].label ? ws_column_cycle(sniffer, column) : 0;
        bool parts = false;
        for (size_t row = 0; row < cycle; row++)
            parts |= ws_describe(ws_sampled_cell(sniffer, row, column)).part;
        if (parts && cycle == spread_of(sniffer, *key).distinct)
            *key = column;
    }
}

/* Finds the column in which "-" marks summary rows. If the log has none, each package is a device.
 */
static void find_summary_column(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    for (size_t column = 0; column < layout->width; column++)
        for (size_t row = 0; row < sniffer->rows; row++)
            if (ws_cell_is(ws_sampled_cell(sniffer, row, column), "-")) {
                layout->summary_column = column;
                return;
            }
    for (size_t column = 0; column < layout->width; column++)
        if (ws_cell_is(ws_cell_of(layout->names[column]), "package") &&
            ws_column_cycle(sniffer, column))
            layout->keys[WS_DEVICE_KEY] = column;
}

void ws_detect_keys(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    if (layout->format->summary_rows)
        find_summary_column(sniffer);
    else
        find_named_keys(sniffer);
    prefer_names(sniffer);
    size_t key = layout->keys[WS_DEVICE_KEY];
    layout->gpu_rows = layout->uuid_column != WS_NO_COLUMN ||
                       (key != WS_NO_COLUMN && layout->traits[key].kind == WS_CHANNEL_GPU);
}
