#include "output/decimal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void ws_put_decimal(ws_buffer *out, int64_t value, unsigned decimals) {
    char text[32];
    char *end = text + sizeof text;
    char *at = end;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    for (unsigned place = 0; rest || place <= decimals; place++, rest /= 10) {
        if (place == decimals && decimals)
            *--at = '.';
        *--at = (char)('0' + rest % 10);
    }
    if (value < 0)
        *--at = '-';
    while (decimals && end[-1] == '0' && end[-2] != '.')
        end--;
    ws_buffer_append(out, at, (size_t)(end - at));
}

void ws_put_double(ws_buffer *out, double value) {
    char digits[48];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    size_t whole = strspn(digits, "-0123456789");
    const char *rest = digits + whole;
    ws_buffer_append(out, digits, whole);
    if (*rest != 'e') {
        ws_buffer_text(out, *rest ? "." : ".0");
        rest += strcspn(rest, "0123456789");
    }
    ws_buffer_text(out, rest);
}

void ws_put_rounded(ws_buffer *out, double value) {
    double size = fabs(value);
    if (size < 1e-7 || size >= 1e13) {
        ws_put_double(out, value);
        return;
    }
    unsigned decimals = 0;
    double scale = 1; /* exact up to 10^22 */
    for (; size * scale < 1e14; decimals++)
        scale *= 10;
    ws_put_decimal(out, llround(value * scale), decimals);
}
