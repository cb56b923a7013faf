/* NVTX has no library to call. A tool such as Nsight names its own in the environment; we hand that
 * tables of empty slots, and it fills in its functions. */
#include "gpu/nvtx.h"

#include "sensors/vendor_library.h"
#include "support/buffer.h"
#include "support/system.h"

enum { NVTX_VERSION = 3, CALLBACKS_TABLE = 1, VERSION_TABLE = 3 };
enum { CORE_MODULE = 1, RANGE_START_SLOT = 5, RANGE_END_SLOT = 7, MOST_SLOTS = 16 };

typedef void (*any_function)(void);
typedef int (*tool_initializer)(const void *(*export_table)(uint32_t id));

/* A tool may insist on every module, though we use only the first. */
static const unsigned module_sizes[] = {0, 16, 9, 15, 7, 16, 7};
static any_function slots[WS_COUNT(module_sizes)][MOST_SLOTS];
static any_function *tables[WS_COUNT(module_sizes)][MOST_SLOTS + 1];
static bool attached;

static int module_table(unsigned module, any_function ***table, unsigned *size) {
    if (module < CORE_MODULE || module >= WS_COUNT(module_sizes))
        return 0;
    for (unsigned i = 1; i < module_sizes[module]; i++)
        tables[module][i] = &slots[module][i];
    if (table)
        *table = tables[module];
    if (size)
        *size = module_sizes[module];
    return 1;
}

static void ignore_tool_version(uint32_t version) { (void)version; }

static const void *export_table(uint32_t id) {
    static const struct {
        size_t size;
        int (*module_table)(unsigned, any_function ***, unsigned *);
    } callbacks = {sizeof callbacks, module_table};
    static const struct {
        size_t size;
        uint32_t version;
        uint32_t reserved;
        void (*set_tool_version)(uint32_t);
    } version = {sizeof version, NVTX_VERSION, 0, ignore_tool_version};
    if (id == CALLBACKS_TABLE)
        return &callbacks;
    return id == VERSION_TABLE ? &version : NULL;
}

static void attach(void) {
    const char *path = ws_env("NVTX_INJECTION64_PATH");
    void *tool = path ? dlopen(path, RTLD_LAZY) : NULL;
    tool_initializer initialize = NULL;
    if (tool)
        ws_vendor_function(tool, "InitializeInjectionNvtx2", NULL, &initialize);
    else if (!path)
        ws_vendor_function(RTLD_DEFAULT, "InitializeInjectionNvtx2Preinject", NULL, &initialize);
    attached = initialize && initialize(export_table) && slots[CORE_MODULE][RANGE_START_SLOT] &&
               slots[CORE_MODULE][RANGE_END_SLOT];
}

bool ws_nvtx_attach(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    return attached;
}

uint64_t ws_nvtx_start(const char *name) {
    return attached ? ((uint64_t(*)(const char *))slots[CORE_MODULE][RANGE_START_SLOT])(name) : 0;
}

void ws_nvtx_end(uint64_t range) {
    if (attached)
        ((void (*)(uint64_t))slots[CORE_MODULE][RANGE_END_SLOT])(range);
}
