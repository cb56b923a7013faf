/* Quantities as people read them: three digits and a unit. NAN is a dash. */
#pragma once

#include <stdint.h>

/* By value, so that a call can stand in an argument list: `ws_show_joules(x).text`. */
typedef struct ws_shown {
    char text[48];
} ws_shown;

ws_shown ws_show_seconds(double seconds);
ws_shown ws_show_joules(double joules);
ws_shown ws_show_watt_hours(double joules);
ws_shown ws_show_grams(double grams);
ws_shown ws_show_cost(double cost); /* in no currency */
ws_shown ws_show_device_time(double seconds);
ws_shown ws_show_watts(double watts);
ws_shown ws_show_bytes(double bytes);
ws_shown ws_show_percent(double fraction);
ws_shown ws_show_count(uint64_t count);

/* Of work, with no unit: 12.4k. A total is given in full if it is whole and under a billion. */
ws_shown ws_show_amount(double amount);
ws_shown ws_show_total(double total);
