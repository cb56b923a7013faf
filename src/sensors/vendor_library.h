/* Vendors' libraries are loaded at run time, so that nothing of theirs is needed to build. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

/* Stores the function of that name, else of the older name (which may be NULL), else NULL. */
static inline bool ws_vendor_function(void *library, const char *name, const char *older_name,
                                      void *function_pointer) {
    void *found = dlsym(library, name);
    if (!found && older_name)
        found = dlsym(library, older_name);
    memcpy(function_pointer, &found, sizeof found);
    return found != NULL;
}
