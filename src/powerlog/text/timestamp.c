#include "powerlog/text/timestamp.h"

#include "support/buffer.h"

#include <string.h>

/* The scanners move `text->start` past what they take, and leave it where they fail. */

static bool take_one(ws_cell *text, const char *characters) {
    if (text->start == text->end || !ws_is_one_of(*text->start, characters))
        return false;
    text->start++;
    return true;
}

static void skip_any(ws_cell *text, const char *characters) {
    while (take_one(text, characters)) {
    }
}

static size_t count_digits(ws_cell text) {
    const char *p = text.start;
    while (p < text.end && ws_is_digit(*p))
        p++;
    return (size_t)(p - text.start);
}

static int take_fixed(ws_cell *text, size_t count) {
    int value = 0;
    while (count--)
        value = value * 10 + (*text->start++ - '0');
    return value;
}

static bool take_number(ws_cell *text, size_t least, size_t most, int *value) {
    size_t count = count_digits(*text);
    if (count < least || count > most)
        return false;
    *value = take_fixed(text, count);
    return true;
}

static ws_cell next_word(ws_cell text) {
    const char *p = text.start;
    while (p < text.end && ws_is_letter(*p))
        p++;
    return (ws_cell){text.start, p};
}

static bool take_word(ws_cell *text, const char *words) {
    ws_cell word = next_word(*text);
    if (word.start == word.end || !ws_cell_among(word, words))
        return false;
    text->start = word.end;
    return true;
}

static bool take_month_name(ws_cell *text, int *month) {
    static const char *const names[] = {"jan january", "feb february", "mar march",
                                        "apr april",   "may",          "jun june",
                                        "jul july",    "aug august",   "sep sept september",
                                        "oct october", "nov november", "dec december"};
    for (int i = 0; i < 12 && text->start < text->end && ws_is_letter(*text->start); i++)
        if (take_word(text, names[i])) {
            *month = i + 1;
            return true;
        }
    return false;
}

/* Takes a year of two or four digits. Two digits before a colon are an hour, and are left. */
static bool take_year(ws_cell *text, int *year) {
    ws_cell rest = *text;
    int value;
    bool full = take_number(&rest, 4, 4, &value);
    if (!full && (!take_number(&rest, 2, 2, &value) || take_one(&rest, ":")))
        return false;
    *year = full ? value : value + (value < 70 ? 2000 : 1900);
    *text = rest;
    return true;
}

/* "03/14 10:00": with no year, only the time of day is of use. */
static bool take_yearless_date(ws_cell *text) {
    ws_cell rest = *text;
    int unused;
    if (!take_number(&rest, 2, 2, &unused) || !take_one(&rest, "-/") ||
        !take_number(&rest, 2, 2, &unused) || ws_cell_size(rest) < 6 || rest.start[0] != ' ' ||
        rest.start[3] != ':')
        return false;
    *text = rest;
    return true;
}

static bool take_text(ws_cell *text, const char *wanted) {
    size_t size = strlen(wanted);
    if (ws_cell_size(*text) < size || memcmp(text->start, wanted, size) != 0)
        return false;
    text->start += size;
    return true;
}

/* Chinese and Japanese: each number is followed by the sign for year, month or day. */
static bool take_signed_date(ws_cell *text, ws_timestamp *stamp) {
    ws_cell rest = *text;
    int year;
    if (!take_number(&rest, 4, 4, &year) || !take_text(&rest, "\xe5\xb9\xb4") ||
        !take_number(&rest, 1, 2, &stamp->month) || !take_text(&rest, "\xe6\x9c\x88") ||
        !take_number(&rest, 1, 2, &stamp->day) || !take_text(&rest, "\xe6\x97\xa5"))
        return false;
    stamp->year = year;
    *text = rest;
    return true;
}

/* HHMMSS, perhaps with milliseconds, microseconds or nanoseconds straight after it. */
static bool is_compact_clock(size_t digits) {
    return digits >= 6 && digits <= 15 && digits % 3 == 0;
}

static bool take_numeric_date(ws_cell *text, ws_timestamp *stamp) {
    if (take_yearless_date(text) || take_signed_date(text, stamp))
        return true;
    size_t digits = count_digits(*text);
    if (digits == 8 || (digits > 8 && is_compact_clock(digits - 8))) {
        stamp->year = take_fixed(text, 4);
        stamp->month = take_fixed(text, 2);
        stamp->day = take_fixed(text, 2);
        return stamp->year;
    }
    int first;
    if (digits == 3 || !take_number(text, 1, 4, &first) || !take_one(text, "-/. _"))
        return false;
    const char mark[] = {stamp->date_mark = text->start[-1], '\0'};
    bool named = take_month_name(text, &stamp->month);
    if ((!named && (*mark == ' ' || !take_number(text, 1, 2, &stamp->month))) ||
        !take_one(text, mark))
        return false;
    if (digits == 4) {
        stamp->year = first;
        return take_number(text, 1, 2, &stamp->day);
    }
    stamp->swappable = !named;
    stamp->day = named ? first : stamp->month;
    stamp->month = named ? stamp->month : first;
    return take_year(text, &stamp->year);
}

static bool take_named_date(ws_cell *text, ws_timestamp *stamp) {
    if (!take_month_name(text, &stamp->month))
        return false;
    skip_any(text, ". -");
    if (!take_number(text, 1, 2, &stamp->day))
        return false;
    ws_cell rest = *text;
    skip_any(&rest, ", -");
    if (take_year(&rest, &stamp->year))
        *text = rest;
    return true;
}

static bool take_date(ws_cell *text, ws_timestamp *stamp) {
    ws_cell rest = *text;
    ws_timestamp dated = *stamp;
    if (take_word(&rest, "mon tue wed thu fri sat sun monday tuesday wednesday thursday friday "
                         "saturday sunday"))
        skip_any(&rest, ", ");
    if (!(count_digits(rest) ? take_numeric_date(&rest, &dated) : take_named_date(&rest, &dated)))
        return false;
    if (dated.year && !ws_timestamp_has_date(&dated))
        return false;
    *text = rest;
    *stamp = dated;
    return true;
}

/* Returns nanoseconds. The decimals follow one of `marks`, or no mark if `marks` is empty. */
static int64_t take_fraction(ws_cell *text, const char *marks, ws_timestamp *stamp) {
    ws_cell rest = *text;
    size_t count = !*marks || take_one(&rest, marks) ? count_digits(rest) : 0;
    if (!count)
        return 0;
    bool milliseconds = *text->start == ':' && count < 3;
    text->start = rest.start + count;
    stamp->decimals = (int)WS_MIN(count, 99);
    int64_t fraction = take_fixed(&rest, WS_MIN(count, 9));
    for (size_t i = milliseconds ? 3 : count; i < 9; i++)
        fraction *= 10;
    return fraction;
}

static void take_half_of_day(ws_cell *text, int *hour) {
    ws_cell rest = *text;
    skip_any(&rest, " \xe2\x80\xaf\xc2\xa0");
    bool afternoon =
        take_word(&rest, "pm") || take_text(&rest, "p.m.") || take_text(&rest, "p. m.");
    if (afternoon || take_word(&rest, "am") || take_text(&rest, "a.m.") ||
        take_text(&rest, "a. m.")) {
        *hour = *hour % 12 + (afternoon ? 12 : 0);
        *text = rest;
    }
}

/* After a date, 235950 and 23-59-50 can only be times. */
static bool take_clock(ws_cell *text, bool after_date, ws_timestamp *stamp) {
    ws_cell rest = *text;
    const char *marks = after_date ? ":-._" : ":";
    int hour;
    int minute;
    int second = 0;
    int64_t fraction = 0;
    if (after_date && is_compact_clock(count_digits(rest))) {
        hour = take_fixed(&rest, 2);
        minute = take_fixed(&rest, 2);
        second = take_fixed(&rest, 2);
        fraction = take_fraction(&rest, count_digits(rest) ? "" : ".,:_", stamp);
    } else if (!take_number(&rest, 1, after_date ? 2 : 3, &hour) || !take_one(&rest, marks) ||
               !take_number(&rest, 1, 2, &minute)) {
        return false;
    } else if (take_one(&rest, marks)) {
        stamp->seconds = count_digits(rest) == 2 ? rest.start : NULL;
        if (!take_number(&rest, 1, 2, &second))
            return false;
        fraction = take_fraction(&rest, ".,:", stamp);
    } else if (after_date) {
        if (!memchr(text->start, ':', (size_t)(rest.start - text->start)))
            return false;
        stamp->no_seconds = true;
    } else if ((fraction = take_fraction(&rest, ".,:", stamp)) || stamp->decimals) {
        stamp->no_hours = true;
        second = minute;
        minute = hour;
        hour = 0;
    } else {
        stamp->no_seconds = true;
    }
    take_half_of_day(&rest, &hour);
    if ((after_date && hour > 24) || minute > 59 || second > 60)
        return false;
    stamp->has_clock = true;
    stamp->clock = hour * WS_HOUR + minute * WS_MINUTE + second * WS_SECOND + fraction;
    *text = rest;
    return true;
}

static bool take_offset(ws_cell *text, int32_t *east) {
    ws_cell rest = *text;
    int hours;
    int minutes = 0;
    if (!take_one(&rest, "+-") || !take_number(&rest, 1, 4, &hours))
        return false;
    if (rest.start - text->start > 3) {
        minutes = hours % 100;
        hours /= 100;
    } else if (take_one(&rest, ":") && !take_number(&rest, 2, 2, &minutes)) {
        return false;
    }
    if (hours > 14 || minutes > 59)
        return false;
    *east = (*text->start == '-' ? -60 : 60) * (hours * 60 + minutes);
    *text = rest;
    return true;
}

const char *ws_scan_zone(ws_cell text, int32_t *east) {
    /* CST, IST and BST each name several zones, so they are left to the default. */
    static const struct {
        const char *names;
        int hours;
    } zones[] = {{"z utc gmt wet", 0}, {"cet west", 1}, {"cest eet", 2}, {"eest msk", 3},
                 {"hkt sgt", 8},       {"jst kst", 9},  {"aest", 10},    {"aedt", 11},
                 {"edt", -4},          {"est cdt", -5}, {"mdt", -6},     {"mst pdt", -7},
                 {"pst", -8}};
    for (size_t i = 0; i < WS_COUNT(zones); i++)
        if (take_word(&text, zones[i].names)) {
            *east = zones[i].hours * 3600;
            if (!*east)
                take_offset(&text, east);
            return text.start;
        }
    return take_offset(&text, east) ? text.start : NULL;
}

/* Skips a zone's abbreviation that is ambiguous or follows its offset: "NZDT", "CST". */
static void skip_abbreviation(ws_cell *text) {
    ws_cell rest = *text;
    if (take_one(&rest, " ") &&
        take_word(&rest, "utc gmt wet west cet cest eet eest msk hkt sgt jst kst aest aedt edt est "
                         "cdt mdt mst pdt pst cst ist bst idt pkt wib wita awst acst acdt nzst "
                         "nzdt sast cat eat wat brt art ast adt nst ndt akst akdt hst"))
        *text = rest;
}

/* JavaScript adds "(Central European Time)" to an offset, and Go "CET m=+1.5". */
static void skip_remarks(ws_cell *text) {
    ws_cell rest = *text;
    if (take_text(&rest, " (")) {
        while (next_word(rest).end > rest.start || take_one(&rest, " "))
            rest.start = next_word(rest).end;
        if (take_one(&rest, ")"))
            *text = rest;
    } else if (take_text(&rest, " m=+")) {
        skip_any(&rest, "0123456789.");
        *text = rest;
    }
}

/* Past a space, -5 is a reading and -0500 a zone, as is the -03 that `date` puts before a year. */
static bool looks_like_offset(ws_cell text, const ws_timestamp *stamp) {
    size_t digits = count_digits((ws_cell){text.start + 1, text.end});
    return digits == 4 || (ws_cell_size(text) > 3 && text.start[3] == ':') ||
           (digits == 2 && stamp->month && !stamp->year && ws_cell_size(text) >= 8 &&
            count_digits((ws_cell){text.start + 4, text.end}) == 4);
}

static void take_zone(ws_cell *text, ws_timestamp *stamp) {
    ws_cell rest = *text;
    if (take_one(&rest, " ") && ws_cell_size(rest) && !ws_is_letter(*rest.start) &&
        !looks_like_offset(rest, stamp))
        return;
    const char *end = rest.start < rest.end ? ws_scan_zone(rest, &stamp->east) : NULL;
    stamp->has_zone = end;
    if (end)
        text->start = end;
    skip_abbreviation(text);
    if (end)
        skip_remarks(text);
}

/* pandas writes a duration as "0 days 00:00:01.5". */
static bool take_duration(ws_cell *text, ws_timestamp *stamp) {
    ws_cell rest = *text;
    int days;
    if (!take_number(&rest, 1, 3, &days) || !take_text(&rest, " days ") ||
        !take_clock(&rest, false, stamp))
        return false;
    stamp->clock += days * WS_DAY;
    *text = rest;
    return true;
}

const char *ws_scan_timestamp(ws_cell text, ws_timestamp *stamp) {
    *stamp = (ws_timestamp){0};
    if (text.start == text.end)
        return NULL;
    if (take_duration(&text, stamp))
        return text.start;
    bool dated = take_date(&text, stamp);
    ws_cell rest = text;
    if (dated)
        skip_any(&rest, " Tt_,-:");
    if (!take_clock(&rest, dated, stamp))
        return stamp->year ? text.start : NULL;
    text = rest;
    take_zone(&text, stamp);
    rest = text;
    if (!stamp->year && take_one(&rest, " ") &&
        (dated ? take_number(&rest, 4, 4, &stamp->year) : take_date(&rest, stamp))) {
        text = rest;
        if (dated && !stamp->has_zone)
            take_zone(&text, stamp);
    }
    return text.start;
}

bool ws_parse_timestamp(ws_cell cell, ws_timestamp *stamp) {
    if (ws_cell_size(cell) > 2 && *cell.start == '[' && cell.end[-1] == ']')
        cell = (ws_cell){cell.start + 1, cell.end - 1};
    return cell.start != cell.end && ws_scan_timestamp(cell, stamp) == cell.end;
}

bool ws_timestamp_local(const ws_timestamp *stamp, ws_date_order order, int64_t *time) {
    static const int days_before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    bool swap = stamp->swappable && order == WS_DAY_FIRST;
    int month = swap ? stamp->day : stamp->month;
    int day = swap ? stamp->month : stamp->day;
    int year = stamp->year;
    /* In this range, every fourth year is a leap year. */
    bool leap = year % 4 == 0;
    if (year < 1970 || year > 2099 || month < 1 || month > 12 || day < 1 ||
        day > days_before[month] - days_before[month - 1] + (leap && month == 2))
        return false;
    int days = (year - 1970) * 365 + (year - 1969) / 4 + days_before[month - 1] +
               (leap && month > 2) + day - 1;
    *time = days * WS_DAY + stamp->clock;
    return true;
}

bool ws_timestamp_has_date(const ws_timestamp *stamp) {
    int64_t unused;
    return ws_timestamp_local(stamp, WS_MONTH_FIRST, &unused) ||
           ws_timestamp_local(stamp, WS_DAY_FIRST, &unused);
}
