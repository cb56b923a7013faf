/* One job at a time on a thread of its own, to make ready what its owner will need next. */
#pragma once

#include <stdbool.h>

typedef struct ws_background ws_background;

/* NULL if there is no thread to be had; the owner then does the work itself. */
ws_background *ws_background_open(void (*job)(void *context), void *context);

/* Runs the job once. What it uses is its own until the wait. */
void ws_background_start(ws_background *background);

/* Returns whether a job was started since the last wait. */
bool ws_background_wait(ws_background *background);

/* Waits first. `background` may be NULL. */
void ws_background_close(ws_background *background);
