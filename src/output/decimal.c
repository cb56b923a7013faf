#include "output/decimal.h"

#include "output/json.h"

#include <math.h>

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
