#include "powerlog/integrate/fast.h"

#include "powerlog/text/number.h"
#include "support/cpu.h"

#include <string.h>

enum { PATTERN_VECTORS = 3, MOST_DIGITS = 18 };

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* The compiler makes these SSE2, NEON or plain code. */
typedef uint8_t bytes16 __attribute__((vector_size(16)));
typedef uint64_t words2 __attribute__((vector_size(16)));

/* What each byte may be in the stamps of the latest minute: from `least` to `range` above it. */
typedef struct stamp_pattern {
    bytes16 least[PATTERN_VECTORS];
    bytes16 range[PATTERN_VECTORS];
    int64_t minute;
    size_t size;
    size_t seconds_at;
    unsigned decimals;
    uint64_t fraction_mask; /* the values of the first eight decimals */
    unsigned ninth_mask;
} stamp_pattern;

static const int64_t tens[] = {1,      10,      100,      1000,      10000,
                               100000, 1000000, 10000000, 100000000, 1000000000};

static inline uint64_t load(const char *p) {
    uint64_t word;
    memcpy(&word, p, sizeof word);
    return word;
}

static inline uint64_t low_bytes(size_t count) {
    return count >= 8 ? UINT64_MAX : (UINT64_C(1) << 8 * count) - 1;
}

/* These two take eight bytes of text, each XORed with '0'. The first sets the high bit of each byte
 * that was no digit; the second gives the number that eight digits spell. */
static inline uint64_t non_digits(uint64_t word) {
    return (((word & EACH_BYTE(0x7f)) + EACH_BYTE(0x76)) | word) & EACH_BYTE(0x80);
}

static inline uint64_t eight_digits(uint64_t word) {
    word = word * (10 << 8 | 1) >> 8 & UINT64_C(0x00ff00ff00ff00ff);
    word = word * (100 << 16 | 1) >> 16 & UINT64_C(0x0000ffff0000ffff);
    return word * (UINT64_C(10000) << 32 | 1) >> 32;
}

/* Appends the digits at `*p` to `*value`, and returns their count. Past 19 the value is wrong. */
static inline unsigned take_digits(const char **p, uint64_t *value) {
    uint64_t word = load(*p) ^ EACH_BYTE('0');
    unsigned count = 0;
    for (; WS_UNLIKELY(!non_digits(word)); word = load(*p += 8) ^ EACH_BYTE('0'), count += 8)
        *value = *value * 100000000 + eight_digits(word);
    unsigned last = (unsigned)__builtin_ctzll(non_digits(word)) / 8;
    *value = *value * (uint64_t)tens[last] + eight_digits(word << 8 << (56 - 8 * last));
    *p += last;
    return count + last;
}

static inline const char *cell_end(const ws_fast_plan *plan, const char *p) {
    while (!plan->stops[(unsigned char)*p])
        p++;
    return p;
}

static const char *learn_stamp(const ws_fast_plan *plan, const char *start, stamp_pattern *pattern,
                               int64_t *time) {
    const char *end = cell_end(plan, start);
    ws_timestamp stamp;
    if (!ws_parse_timestamp(ws_cell_trim((ws_cell){start, end}), &stamp) ||
        stamp.has_zone == plan->local || (stamp.swappable && !plan->order) ||
        !ws_timestamp_local(&stamp, plan->order, time))
        return NULL;
    *time -= stamp.east * WS_SECOND;
    size_t size = (size_t)(end - start);
    if (!stamp.seconds || stamp.seconds[0] > '5' || size >= sizeof pattern->least ||
        stamp.decimals > 9 || (stamp.decimals && stamp.seconds[2] == ':'))
        return end;
    *pattern = (stamp_pattern){.minute = *time - stamp.clock % WS_MINUTE,
                               .size = size,
                               .seconds_at = (size_t)(stamp.seconds - start),
                               .decimals = (unsigned)stamp.decimals,
                               .fraction_mask = low_bytes((size_t)stamp.decimals) & EACH_BYTE(0xf),
                               .ninth_mask = stamp.decimals == 9 ? 0xf : 0};
    uint8_t *least = (uint8_t *)pattern->least;
    uint8_t *range = (uint8_t *)pattern->range;
    memcpy(least, start, size + 1);
    memset(range + size + 1, 0xff, sizeof pattern->range - size - 1);
    size_t at = pattern->seconds_at;
    memset(least + at, '0', 2);
    memset(least + at + 3, '0', pattern->decimals);
    range[at] = 5;
    range[at + 1] = 9;
    memset(range + at + 3, 9, pattern->decimals);
    return end;
}

WS_INLINE bool fits(const stamp_pattern *pattern, const char *p) {
    words2 outside = {0};
    for (size_t i = 0; i < PATTERN_VECTORS; i++) {
        bytes16 text;
        memcpy(&text, p + sizeof text * i, sizeof text);
        outside |= (words2)(text - pattern->least[i] > pattern->range[i]);
    }
    return !(outside[0] | outside[1]);
}

WS_INLINE const char *take_stamp(const ws_fast_plan *plan, const char *p, stamp_pattern *pattern,
                                 int64_t *time) {
    if (WS_UNLIKELY(!fits(pattern, p)))
        return learn_stamp(plan, p, pattern, time);
    const unsigned char *seconds = (const unsigned char *)p + pattern->seconds_at;
    uint64_t fraction = load((const char *)seconds + 3) & pattern->fraction_mask;
    *time = pattern->minute + (seconds[0] * 10 + seconds[1] - '0' * 11) * WS_SECOND +
            (int64_t)(eight_digits(fraction) * 10 + (seconds[11] & pattern->ninth_mask));
    return p + pattern->size;
}

static inline const char *take_numeric_time(const ws_fast_plan *plan, const ws_fast_step *step,
                                            const char *p, int64_t *time) {
    uint64_t whole = 0;
    uint64_t fraction = 0;
    unsigned digits = take_digits(&p, &whole);
    unsigned decimals = 0;
    if (*p == step->decimal_mark) {
        p++;
        decimals = take_digits(&p, &fraction);
    }
    if (!digits || digits + decimals > MOST_DIGITS + 1 || decimals > 9 || whole > WS_LATEST_TIME ||
        __builtin_mul_overflow((int64_t)whole, plan->time_unit, time) ||
        *time >= WS_LATEST_TIME - WS_SECOND)
        return NULL;
    *time += (int64_t)fraction * tens[9 - decimals] * plan->time_unit / WS_SECOND;
    return *time >= plan->earliest ? p : NULL;
}

WS_INLINE const char *take_value(const ws_fast_step *step, const char *p, double *value) {
    uint64_t digits = 0;
    unsigned count = take_digits(&p, &digits);
    double number = (double)(int64_t)digits;
    if (*p == step->decimal_mark) {
        p++;
        unsigned decimals = take_digits(&p, &digits);
        if ((count += decimals) > MOST_DIGITS)
            return NULL;
        number = (double)(int64_t)digits / ws_powers_of_ten[decimals];
    }
    *value = number * step->scale;
    if (WS_UNLIKELY(count - 1 >= MOST_DIGITS || (load(p) & step->suffix_mask) != step->suffix))
        return NULL;
    return p + step->suffix_size;
}

static inline const char *take_key(const ws_fast_plan *plan, const char *text, const char *p,
                                   uint32_t *key) {
    const char *end = cell_end(plan, p);
    *key = (uint32_t)(p - text) << 8 | (uint32_t)(end - p);
    return end - p < 256 ? end : NULL;
}

static inline const char *take_line_end(const char *p) {
    return WS_LIKELY(*p == '\n') ? p + 1 : *p == '\r' && p[1] == '\n' ? p + 2 : NULL;
}

/* These return the start of the next line, or NULL. */
WS_INLINE const char *take_row(const ws_fast_plan *plan, const char *text, const char *p,
                               stamp_pattern *pattern, ws_fast_row *row) {
    if (WS_UNLIKELY(*p == '#'))
        return NULL;
    for (const ws_fast_step *step = plan->steps, *last = step + plan->step_count - 1;; step++) {
        while (*p == ' ')
            p++;
        if (step->kind == WS_VALUE_CELL)
            p = take_value(step, p, &row->values[step->value]);
        else if (step->kind == WS_STAMP_CELL)
            p = take_stamp(plan, p, pattern, &row->time);
        else if (step->kind == WS_SKIP_CELL)
            p = cell_end(plan, p);
        else if (step->kind == WS_KEY_CELL)
            p = take_key(plan, text, p, &row->key);
        else
            p = take_numeric_time(plan, step, p, &row->time);
        if (WS_UNLIKELY(!p))
            return NULL;
        if (step == last)
            return take_line_end(p);
        if (WS_UNLIKELY(*p++ != plan->separator))
            return NULL;
    }
}

WS_INLINE const char *take_stamp_and_value(const ws_fast_plan *plan, const char *p,
                                           stamp_pattern *pattern, ws_fast_row *row) {
    p = take_stamp(plan, p, pattern, &row->time);
    if (WS_UNLIKELY(!p || *p++ != plan->separator))
        return NULL;
    while (*p == ' ')
        p++;
    p = take_value(&plan->steps[1], p, row->values);
    return WS_LIKELY(p) ? take_line_end(p) : NULL;
}

/* Inlined twice, so that the commonest shape of row has a loop of its own. */
WS_INLINE ws_fast_row *take_rows(const ws_fast_plan *restrict plan, const char *text, const char *p,
                                 const char *end, ws_fast_row *restrict row, bool stamp_and_value) {
    const ws_fast_row *last = ws_fast_row_at(plan, row, WS_FAST_ROW_BYTES / plan->row_size - 2);
    stamp_pattern pattern = {.least = {{' '}}}; /* matches nothing, as cells are trimmed */
    for (; p < end && row < last; row = ws_fast_row_at(plan, row, 1)) {
        const char *next = stamp_and_value ? take_stamp_and_value(plan, p, &pattern, row)
                                           : take_row(plan, text, p, &pattern, row);
        if (WS_UNLIKELY(!next)) {
            next = (const char *)memchr(p, '\n', (size_t)(end - p)) + 1;
            row->time = WS_DECLINED;
        }
        p = next;
        row->end = (uint32_t)(p - text);
    }
    return row;
}

WS_INLINE size_t parse(const ws_fast_plan *plan, const char *text, size_t size, ws_fast_row *rows) {
    /* The first line may have begun in the block before, and the last may go on in the next. */
    const char *first_end = memchr(text, '\n', size);
    const char *start = first_end ? first_end + 1 : text;
    const char *end = first_end ? (const char *)memrchr(text, '\n', size) + 1 : text;
    *rows = (ws_fast_row){.time = WS_DECLINED, .end = (uint32_t)(start - text)};
    ws_fast_row *row = ws_fast_row_at(plan, rows, 1);
    row = plan->step_count == 2 && plan->steps[0].kind == WS_STAMP_CELL
              ? take_rows(plan, text, start, end, row, true)
              : take_rows(plan, text, start, end, row, false);
    *row = (ws_fast_row){.time = WS_DECLINED, .end = (uint32_t)size};
    return (size_t)((char *)row - (char *)rows) / plan->row_size + 1;
}

WS_BIT_INSTRUCTIONS static size_t parse_faster(const ws_fast_plan *plan, const char *text,
                                               size_t size, ws_fast_row *rows) {
    return parse(plan, text, size, rows);
}

size_t ws_fast_parse(const ws_fast_plan *plan, const char *text, size_t size, ws_fast_row *rows) {
    return ws_cpu_has_bit_instructions() ? parse_faster(plan, text, size, rows)
                                         : parse(plan, text, size, rows);
}

static bool has_fast_time(const ws_layout *layout) {
    const ws_time_layout *time = &layout->time;
    if (time->column == WS_NO_COLUMN || time->clock_column != WS_NO_COLUMN || time->part_count)
        return false;
    if (time->kind == WS_DATED)
        return !time->example.swappable || time->order;
    return (time->kind == WS_EPOCH || time->kind == WS_ELAPSED) && time->unit <= WS_SECOND;
}

bool ws_fast_plan_for(const ws_layout *layout, ws_fast_plan *plan) {
    char separator = layout->splitter.separator;
    if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || layout->labelled || !separator ||
        layout->width > WS_FAST_COLUMNS || layout->split_decimals || layout->time_once ||
        layout->intervals.present || layout->run_column_count || layout->splitter.lists ||
        layout->splitter.prefixed || layout->format->summary_rows ||
        separator == layout->time.decimal_mark || !has_fast_time(layout) ||
        layout->keys[WS_HOST_KEY] != WS_NO_COLUMN || layout->keys[WS_TILE_KEY] != WS_NO_COLUMN)
        return false;
    *plan = (ws_fast_plan){
        .step_count = layout->width,
        .row_size = sizeof(ws_fast_row) + layout->reading_count * sizeof(double),
        .separator = separator,

        .local = layout->time.kind == WS_DATED && !layout->time.example.has_zone,
        .order = layout->time.order,
        .time_unit = layout->time.unit,
        .earliest = layout->time.kind == WS_EPOCH ? WS_EARLIEST_EPOCH : 0,
        .stops = {['\0'] = true, ['\n'] = true, ['\r'] = true, ['"'] = true},
    };
    plan->stops[(unsigned char)separator] = true;
    plan->steps[layout->time.column].decimal_mark = layout->time.decimal_mark;
    plan->steps[layout->time.column].kind =
        layout->time.kind == WS_DATED ? WS_STAMP_CELL : WS_NUMERIC_TIME_CELL;
    if (layout->keys[WS_DEVICE_KEY] != WS_NO_COLUMN)
        plan->steps[layout->keys[WS_DEVICE_KEY]].kind = WS_KEY_CELL;
    for (unsigned i = 0; i < layout->reading_count; i++) {
        const ws_log_reading *reading = &layout->readings[i];
        size_t size = strlen(reading->suffix);
        if (size > 8 || reading->decimal_mark == separator ||
            plan->steps[reading->column].kind != WS_SKIP_CELL)
            return false;
        plan->steps[reading->column] = (ws_fast_step){
            WS_VALUE_CELL,   i,   reading->decimal_mark, reading->scale, load(reading->suffix),
            low_bytes(size), size};
    }
    return true;
}
