/* When an energy counter is not to be trusted, for runs and for `wattspan sensors --check`. */
#pragma once

/* Disturbed: read fast, it keeps less than this of the rate that it has when left alone. */
#define WS_LEAST_COUNTER_KEPT 0.98

/* Unusable: even when left alone, it runs at less than this of the power readings. */
#define WS_LEAST_COUNTER_OVER_POWER 0.9
