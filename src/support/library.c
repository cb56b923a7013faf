/* The public functions that belong to no one part. */
#include <stdlib.h>
#include <wattspan.h>

const char *wattspan_version(void) { return WATTSPAN_VERSION; }

void wattspan_free(char *text) { free(text); }
