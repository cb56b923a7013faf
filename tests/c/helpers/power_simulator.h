/* A seeded training loop of four timers under one parent, its true power, and what a sensor and its
 * reader make of that. Calls have uneven power, slow calls idle, and the card warms up. */
#pragma once

#include "resolve/resolve.h"

enum { SIMULATED_TIMERS = 4, SIMULATED_STEP_NODE = 1, SIMULATED_FIRST_NODE = 2 };

typedef enum simulated_sensor {
    SENSOR_FULL,        /* the mean of each 100 ms, as a counter */
    SENSOR_EXPONENTIAL, /* the power at each tick, after a lag of 12 ms */
    SENSOR_SHORT_BOX,   /* the mean of the last 25 ms */
    SENSOR_SECOND_MEAN,
    SENSOR_SMOOTH_COUNTER, /* as RAPL's */
} simulated_sensor;

typedef struct scene {
    double shortest_step; /* milliseconds; the step is drawn between the two */
    double longest_step;
    simulated_sensor sensor;
    bool polled_power; /* the sensor gives watts, read every 37 ms */
    double rise;       /* milliseconds that power takes to follow the work */
    bool rises_straight;
    bool locked;           /* each step begins a whole number of ticks after the first */
    double offset;         /* milliseconds by which the readings' clock is late */
    bool stamps_by_period; /* rather than halfway between two polls */
    double seconds;        /* 0 for two minutes */
} scene;

typedef struct simulation {
    ws_excerpts excerpts;
    ws_energy_trace trace;
    double watts[SIMULATED_FIRST_NODE + SIMULATED_TIMERS]; /* the truth, by node */
    double end;
} simulation;

void simulate(scene setting, uint64_t seed, simulation *result);
void simulation_free(simulation *result);
