#include "sensors/counter_fit.h"

#include <math.h>

/* NVML's power is of an instant or a 1 s mean, and up to a 100 ms update old. We may be wrong about
 * which, so its lag is uncertain by this many microseconds. */
#define LAG_DOUBT 0.6e6
/* Residuals with a root mean square s can tilt a line by s * sqrt(12) over its length. */
#define TILT_PER_SCATTER 3.5
#define STANDARD_DEVIATIONS 3

void ws_counter_fit_add(ws_counter_fit *fit, ws_counter_look look) {
    if (fit->count == 0)
        fit->first = look;
    fit->last = look;
    double counter = look.counter - fit->first.counter;
    double power = look.power - fit->first.power;
    fit->count++;
    fit->c += counter;
    fit->p += power;
    fit->w += look.watts;
    fit->cc += counter * counter;
    fit->cp += counter * power;
    fit->pp += power * power;
    fit->pw += power * look.watts;
    fit->staleness_squares += look.staleness * look.staleness;
}

ws_counter_ratio ws_counter_fit_ratio(const ws_counter_fit *fit) {
    double length = fit->last.power - fit->first.power;
    if (fit->count < 2 || !(length > 0))
        return (ws_counter_ratio){1, INFINITY, 0};
    double pp = fit->pp - fit->p * fit->p / fit->count;
    double cp = fit->cp - fit->c * fit->p / fit->count;
    double cc = fit->cc - fit->c * fit->c / fit->count;
    double pw = fit->pw - fit->p * fit->w / fit->count;
    double slope = cp / pp;
    double seen_scatter = sqrt(fmax(cc - slope * cp, 0) / fit->count);
    double stale_scatter = sqrt(fit->staleness_squares / fit->count / 12);
    double scatter = fmax(fmax(seen_scatter, stale_scatter), fit->least_scatter);
    double noise =
        hypot(TILT_PER_SCATTER * scatter, STANDARD_DEVIATIONS * sqrt(fit->sampling_variance));
    return (ws_counter_ratio){slope, LAG_DOUBT * fabs(pw / pp) + noise / length, seen_scatter};
}
