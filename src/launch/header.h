/* Builds the process record that begins this process's file. */
#pragma once

#include "launch/claim.h"
#include "launch/rank_files.h"

/* Adds a sentence to the claim's warning. */
void ws_claim_warn(ws_claim *claim, const char *format, ...) WS_PRINTF(2, 3);

/* A process record, and the memory that its strings point into. Prefixes that the caller did not
 * give are empty until ws_header_finish. */
typedef struct ws_header {
    ws_process_record process;
    char zone[256];
    ws_record *earlier;
} ws_header;

void ws_header_begin(ws_header *header, const char *project, const wattspan_options *options,
                     ws_role role, ws_claim *claim);
void ws_header_set_launch(ws_header *header, const ws_launch *launch);

/* Takes over a run's prefixes, its step counter, and the settings that the caller did not give. */
void ws_header_inherit(ws_header *header, const ws_launch *launch, ws_rank_slot slot,
                       ws_claim *claim);

/* Copies the record into the claim, and frees what the header holds. */
bool ws_header_finish(ws_header *header, const char *run_id, ws_claim *claim);
