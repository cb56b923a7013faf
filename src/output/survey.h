/* What `wattspan sensors` prints. */
#pragma once

#include "output/terminal.h"
#include "sensors/survey.h"

void ws_survey_json(const ws_survey *survey, ws_buffer *out);
void ws_survey_show(const ws_survey *survey, ws_terminal *terminal);
