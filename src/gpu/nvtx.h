/* NVTX ranges, so that timers show in Nsight. They may overlap and cross threads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Call once or more before the others. False if no tool is there to take ranges. */
bool ws_nvtx_attach(void);

uint64_t ws_nvtx_start(const char *name);
void ws_nvtx_end(uint64_t range);
