#include "powerlog/text/number.h"

#include <math.h>
#include <string.h>

enum { LONGEST_NUMBER = 400, LONGEST_SUFFIX = 12 };

const double ws_powers_of_ten[23] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                     1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                     1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static const char *skip_digits(const char *p, const char *end) {
    while (p < end && ws_is_digit(*p))
        p++;
    return p;
}

static const char *take_digits(const char *p, const char *end, bool fraction, ws_number *number) {
    for (; p < end && ws_is_digit(*p); p++) {
        bool fits = number->digits < UINT64_C(1000000000000000000);
        if (fits)
            number->digits = number->digits * 10 + (uint64_t)(*p - '0');
        number->exponent += fits ? -fraction : !fraction;
    }
    return p;
}

/* The length of a mark at `p` that three digits follow and that groups thousands, or 0. */
static size_t group_mark(const char *p, const char *end, char decimal_mark, bool in_groups) {
    static const char *const marks[] = {",", ".", " ", "'", "\xa0", "\xc2\xa0", "\xe2\x80\xaf"};
    for (size_t i = 0; end - p > 3 && i < sizeof marks / sizeof *marks; i++) {
        size_t size = strlen(marks[i]);
        if (memcmp(p, marks[i], size) != 0)
            continue;
        const char *after = skip_digits(p + size, end);
        bool more_marks = end - after > 1 && (*after == ',' || *after == '.');
        return after == p + size + 3 && (*p != decimal_mark || more_marks || in_groups) ? size : 0;
    }
    return 0;
}

static const char *take_whole_part(const char *start, const char *end, char decimal_mark,
                                   ws_number *number) {
    const char *p = take_digits(start, end, false, number);
    if (p == start || p - start > 3 || *start == '0')
        return p;
    const char *first_mark = p;
    for (size_t size; p < end && *p == *first_mark &&
                      (size = group_mark(p, end, decimal_mark, p != first_mark));)
        p = take_digits(p + size, end, false, number);
    return p;
}

static const char *take_exponent(const char *p, const char *end, ws_number *number) {
    if (end - p < 2 || ws_lower(*p) != 'e')
        return p;
    const char *start = p + 1 + (p[1] == '-' || p[1] == '+');
    const char *stop = skip_digits(start, end);
    if (stop == start || stop - start > 3)
        return p;
    int exponent = 0;
    for (; start < stop; start++)
        exponent = exponent * 10 + (*start - '0');
    number->exponent += p[1] == '-' ? -exponent : exponent;
    return stop;
}

static bool looks_like_unit(ws_cell suffix) {
    for (const char *p = suffix.start; p < suffix.end; p++)
        if (!ws_is_letter(*p) && (unsigned char)*p < 0x80 && *p != '%' && *p != '/')
            return false;
    return ws_cell_size(suffix) <= LONGEST_SUFFIX;
}

bool ws_scan_number(ws_cell cell, char decimal_mark, ws_number *number) {
    if (cell.start == cell.end || ws_cell_size(cell) > LONGEST_NUMBER)
        return false;
    *number = (ws_number){.negative = *cell.start == '-'};
    const char *start = cell.start + (*cell.start == '-' || *cell.start == '+');
    const char *p = take_whole_part(start, cell.end, decimal_mark, number);
    bool whole_part = p > start;
    if (p == start + 1 && p < cell.end && *start == '0' && *p == 'x')
        return false; /* a PCI bus such as 0xAF */
    if (p < cell.end && (*p == '.' || *p == ',')) {
        number->decimal_mark = *p;
        const char *fraction = p + 1;
        p = take_digits(fraction, cell.end, true, number);
        number->decimals = (int)(p - fraction);
    }
    if (!whole_part && !number->decimals)
        return false;
    number->suffix = ws_cell_trim((ws_cell){take_exponent(p, cell.end, number), cell.end});
    return looks_like_unit(number->suffix);
}

double ws_number_value(const ws_number *number) {
    int size = number->exponent < 0 ? -number->exponent : number->exponent;
    double power = size < 23 ? ws_powers_of_ten[size] : pow(10, size);
    double digits = (double)number->digits;
    double value = number->exponent < 0 ? digits / power : digits * power;
    return number->negative && number->digits ? -value : value;
}

bool ws_number_scaled(const ws_number *number, int64_t unit, int64_t *result) {
    __extension__ __int128 value = (__int128)number->digits * unit;
    for (int i = number->exponent; i < 0 && value; i++)
        value /= 10;
    for (int i = 0; i < number->exponent && value <= WS_LATEST_TIME; i++)
        value *= 10;
    if (value > (number->negative ? -WS_EARLIEST_TIME : WS_LATEST_TIME))
        return false;
    *result = (int64_t)(number->negative ? -value : value);
    return true;
}
