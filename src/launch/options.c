#include "launch/options.h"

#include "format/limits.h"
#include "support/text.h"

#include <math.h>
#include <string.h>

#define refuse(error, ...) ws_fail(error, WATTSPAN_BAD_ARGUMENT, __VA_ARGS__)

static bool check_length(const char *argument, const char *text, int most, wattspan_error *error) {
    if (text && strlen(text) > (size_t)most)
        return refuse(error, "%s is longer than %d bytes", argument, most);
    return true;
}

static bool is_space(uint32_t character) {
    return character == ' ' || character == 0xa0 || character == 0x1680 ||
           (character >= 0x2000 && character <= 0x200a) || character == 0x2028 ||
           character == 0x2029 || character == 0x202f || character == 0x205f || character == 0x3000;
}

static bool is_padded(const char *text) {
    uint32_t first = ws_utf8_next(&text);
    uint32_t last = first;
    while (*text)
        last = ws_utf8_next(&text);
    return is_space(first) || is_space(last);
}

/* One part of a path or of a scalar's key. */
static bool check_part(const char *argument, const char *text, wattspan_error *error) {
    if (!text)
        return true;
    if (!*text)
        return refuse(error, "%s must not be empty", argument);
    if (ws_has_control(text))
        return refuse(error, "%s must not hold a control character", argument);
    if (strchr(text, '/'))
        return refuse(error, "%s must not hold '/': '%s'", argument, text);
    if (is_padded(text))
        return refuse(error, "%s must not begin or end with a space: '%s'", argument, text);
    return check_length(argument, text, WS_MAX_ID_BYTES, error);
}

bool ws_check_run_id(const char *argument, const char *id, wattspan_error *error) {
    if (!check_part(argument, id, error))
        return false;
    if (id && id[0] == '.')
        return refuse(error, "%s must not begin with '.': '%s'", argument, id);
    return true;
}

static bool check_ranks(const wattspan_options *options, wattspan_error *error) {
    if (options->world_size < 0 || options->world_size > WS_MAX_RANKS)
        return refuse(error, "world_size must be from 1 to %d, not %d", WS_MAX_RANKS,
                      options->world_size);
    if (!options->has_rank)
        return true;
    if (options->rank < 0 || options->rank >= WS_MAX_RANKS)
        return refuse(error, "rank must be from 0 to %d, not %d", WS_MAX_RANKS - 1, options->rank);
    if (options->world_size && options->rank >= options->world_size)
        return refuse(error, "rank must be below world_size (%d), not %d", options->world_size,
                      options->rank);
    return true;
}

static bool check_choices(const wattspan_options *options, wattspan_error *error) {
    if (options->resume < WATTSPAN_RESUME_NEVER || options->resume > WATTSPAN_RESUME_MUST)
        return refuse(error, "resume must be never, auto or must, not %d", options->resume);
    if (options->energy < WATTSPAN_ENERGY_AUTO || options->energy > WATTSPAN_ENERGY_ESTIMATE)
        return refuse(error, "energy must be auto, off or estimate, not %d", options->energy);
    if (!isfinite(options->watts_per_core) || options->watts_per_core < 0)
        return refuse(error, "watts_per_core must be a positive number");
    return true;
}

bool ws_check_options(const char *project, const wattspan_options *options, wattspan_error *error) {
    if (project && !*project)
        return refuse(error, "project must not be empty");
    return check_length("project", project, WS_MAX_NAME_BYTES, error) &&
           check_length("run_name", options->run_name, WS_MAX_NAME_BYTES, error) &&
           ws_check_run_id("run_id", options->run_id, error) &&
           check_part("job", options->job, error) &&
           check_part("timing_prefix", options->timing_prefix, error) &&
           check_part("system_prefix", options->system_prefix, error) &&
           check_ranks(options, error) && check_choices(options, error);
}
