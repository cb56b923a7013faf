/* Times a small heat-equation solver from C.
 *
 *     cc solver.c $(pkg-config --cflags --libs wattspan) -o solver
 *     ./solver && wattspan report */
#include <stdio.h>
#include <string.h>
#include <wattspan.h>

enum { SIDE = 256, ROUNDS = 10, SWEEPS = 200 };

static double plate[SIDE][SIDE];
static double next[SIDE][SIDE];

static void sweep(void) {
    for (int y = 1; y < SIDE - 1; y++)
        for (int x = 1; x < SIDE - 1; x++)
            next[y][x] =
                (plate[y - 1][x] + plate[y + 1][x] + plate[y][x - 1] + plate[y][x + 1]) / 4;
}

int main(void) {
    wattspan_error error;
    wattspan_options options = {.size = sizeof options, .energy = WATTSPAN_ENERGY_ESTIMATE};
    wattspan_run *run = wattspan_open("heat", &options, &error);
    if (!run) /* Every call takes NULL, so the program can go on without its record. */
        fprintf(stderr, "%s\n", error.message);

    wattspan_timer *round_timer = wattspan_get_timer(run, "round", 0);
    wattspan_timer *sweep_timer = wattspan_get_timer(run, "sweep", WATTSPAN_ACCUMULATE);
    wattspan_timer *copy_timer = wattspan_get_timer(run, "copy", WATTSPAN_ACCUMULATE);

    for (int x = 0; x < SIDE; x++)
        plate[0][x] = next[0][x] = 100;
    for (int round = 0; round < ROUNDS; round++) {
        WATTSPAN_SCOPE(round_timer);
        for (int i = 0; i < SWEEPS; i++) {
            wattspan_start(sweep_timer);
            sweep();
            wattspan_stop(sweep_timer);

            WATTSPAN_SCOPE(copy_timer);
            memcpy(plate, next, sizeof plate);
        }
        wattspan_add_scalar(run, "temperature", plate[SIDE / 8][SIDE / 2], round);
        wattspan_flush_timer(sweep_timer, round);
        wattspan_flush_timer(copy_timer, round);
    }

    if (wattspan_finish(run, &error) != WATTSPAN_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    return 0;
}
