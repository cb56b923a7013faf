/* Keeps the time inside one driver under 10% of wall time, for all of a run's processes on a host.
 * Sensor calls take locks that the user's own GPU work may need. Knows no clock and no thread.
 *
 * Calls run up a debt, which time pays off, and no call may begin while the debt is over a small
 * allowance. Costs that come once (starting up, or one call far slower than usual) are kept apart
 * as arrears, so that they halve the pace for a while rather than stop it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed owes nothing. Times are nanoseconds. */
typedef struct ws_driver_budget {
    double part; /* of the host's budget that is this process's, by the devices that it reads */
    double debt;
    double gauge_debt; /* gauges may use only some of the budget */
    double arrears;
    double slow_call_arrears; /* the part of them that is from calls slower than usual */
    int64_t paid_until;
} ws_driver_budget;

/* Call as time passes. */
void ws_driver_budget_advance(ws_driver_budget *budget, int64_t time);

bool ws_driver_budget_allows(const ws_driver_budget *budget, bool for_gauges);

/* `usual` is the running mean of such calls' cost, which this keeps. It starts at 0. */
void ws_driver_budget_spend(ws_driver_budget *budget, bool for_gauges, int64_t cost,
                            int64_t *usual);

void ws_driver_budget_spend_once(ws_driver_budget *budget, double cost);
