/* What a timer is for, going by its name and the names of the timers around it. */
#pragma once

#include "reader/call_tree.h"

/* These are true only for the outermost such timer, so that their times add up. */
bool ws_waits_for_training_data(const ws_tree *tree, uint32_t node);
bool ws_saves_checkpoints(const ws_tree *tree, uint32_t node);

bool ws_is_startup(const ws_tree *tree, uint32_t node);
