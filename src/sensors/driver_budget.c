#include "sensors/driver_budget.h"

#include "support/buffer.h"
#include "support/clock.h"

#include <math.h>

/* Of wall time. The rest of the 10% is for the last readings, which cannot be paid off. */
#define SHARE 0.08
#define GAUGE_PART 0.35
#define ALLOWANCE (10.0 * WS_MILLISECOND)
#define MOST_ARREARS (2.0 * WS_SECOND)
/* Past this, slow calls are no accident, and count as debt. */
#define MOST_SLOW_CALL_ARREARS (200.0 * WS_MILLISECOND)
/* A call that hung is not paid for in full: the sensors would go unread for minutes. */
#define MOST_FOR_ONE_CALL WS_SECOND

void ws_driver_budget_advance(ws_driver_budget *budget, int64_t time) {
    int64_t passed = budget->paid_until ? WS_MAX(time - budget->paid_until, 0) : 0;
    budget->paid_until = WS_MAX(time, budget->paid_until);
    double income = (double)passed * SHARE * budget->part;
    double for_arrears = fmin(budget->arrears, income / 2);
    budget->arrears -= for_arrears;
    budget->slow_call_arrears = fmax(budget->slow_call_arrears - for_arrears, 0);
    income -= for_arrears;
    budget->debt = fmax(budget->debt - income, 0);
    budget->gauge_debt = fmax(budget->gauge_debt - income * GAUGE_PART, 0);
}

bool ws_driver_budget_allows(const ws_driver_budget *budget, bool for_gauges) {
    double allowance = ALLOWANCE * budget->part;
    return budget->debt <= allowance && (!for_gauges || budget->gauge_debt <= allowance);
}

void ws_driver_budget_spend_once(ws_driver_budget *budget, double cost) {
    budget->arrears = fmin(budget->arrears + cost, MOST_ARREARS);
}

void ws_driver_budget_spend(ws_driver_budget *budget, bool for_gauges, int64_t cost,
                            int64_t *usual) {
    if (*usual == 0) {
        *usual = WS_MAX(WS_MIN(cost, MOST_FOR_ONE_CALL), 1);
        ws_driver_budget_spend_once(budget, (double)*usual);
        return;
    }
    /* On a busy host a quick call is often held up by the scheduler, and not by the driver. */
    int64_t ordinary = WS_MIN(cost, 10 * *usual + WS_MILLISECOND);
    double excess = (double)WS_MIN(cost - ordinary, MOST_FOR_ONE_CALL);
    bool hung = cost - ordinary >= MOST_FOR_ONE_CALL;
    bool deferred = hung || budget->slow_call_arrears < MOST_SLOW_CALL_ARREARS;
    double due = (double)ordinary + (deferred ? 0 : excess);
    ws_driver_budget_spend_once(budget, deferred ? excess : 0);
    budget->slow_call_arrears += deferred && !hung ? excess : 0;
    budget->debt += due;
    budget->gauge_debt += for_gauges ? due : 0;
    *usual += (ordinary - *usual) / 8;
}
