// A profiler plugin of interface VERSION that prints all that it is told. An event is named by its
// fields and those of its ancestors, so that two runs can be compared.
//   JOURNAL_MASKS    masks, of which each SIGUSR1 sets the next
//   JOURNAL_IGNORES  the types for which it has no handle
//   JOURNAL_HANDLES  "same" for one handle that stands for every event
//   JOURNAL_FAILS    makes init fail
#include <nccl_profiler_old.h>

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Handles use all 64 bits, so a chain cannot keep anything in them.
#define HANDLE_BASE UINT64_C(0xf00d000000000000)

enum {
    MAX_NAMES = 1 << 20,
    LINE_SIZE = 1024,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *names[MAX_NAMES];
static uint64_t name_count, base;
static int *mask, masks[16], masks_used;

static long setting(const char *name) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 0) : 0;
}

static const char *name_of(const void *handle, char spare[32]) {
    uint64_t index = (uintptr_t)handle - base;
    if (index < MAX_NAMES && names[index])
        return names[index];
    snprintf(spare, 32, handle ? "foreign %p" : "none", handle);
    return spare;
}
#define NAME(handle) name_of(handle, (char[32]){0})

__attribute__((format(printf, 1, 2))) static void *announce(const char *format, ...) {
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    dprintf(STDOUT_FILENO, "start %s\n", line);
    pthread_mutex_lock(&lock);
    uint64_t index = getenv("JOURNAL_HANDLES") ? 0 : name_count++;
    if (!names[index])
        names[index] = strdup(line);
    pthread_mutex_unlock(&lock);
    return (void *)(uintptr_t)(base + index);
}

// NCCL unloads its plugin with the last communicator.
__attribute__((destructor)) static void forget_names(void) {
    for (uint64_t i = 0; i <= name_count; i++)
        free(names[i]);
}

static void set_next_mask(int signal_number) {
    (void)signal_number;
    __atomic_store_n(mask, masks[masks_used++ % 16], __ATOMIC_RELAXED);
}

static ncclResult_t open_context(void **context, int *given_mask, const char *identity) {
    if (setting("JOURNAL_FAILS"))
        return ncclSystemError;
    if (!mask) {
        char *list = getenv("JOURNAL_MASKS");
        for (int i = 0; list && *list && i < 16; i++)
            masks[i] = (int)strtol(list, &list, 0);
        base = HANDLE_BASE + setting("RANK") * MAX_NAMES;
        mask = given_mask;
        set_next_mask(0);
        signal(SIGUSR1, set_next_mask);
    }
    *context = announce("comm%s", identity);
    return ncclSuccess;
}

#if VERSION >= 4
static ncclResult_t init_named(void **context, int *given_mask, const char *name, int nodes,
                               int size, int rank, profiler_logger logger) {
    char identity[128];
    snprintf(identity, sizeof identity, "[%s %d %d %d %d]", name ? name : "-", nodes, size, rank,
             logger != NULL);
    return open_context(context, given_mask, identity);
}
#endif

#if VERSION >= 5
typedef struct profiler_v5 table;
typedef struct profiler_event_v5 description;
typedef union profiler_state_details state_details;

static ncclResult_t init(void **context, uint64_t hash, int *given_mask, const char *name,
                         int nodes, int size, int rank, profiler_logger logger) {
    return hash ? init_named(context, given_mask, name, nodes, size, rank, logger)
                : ncclInternalError;
}
#elif VERSION == 4
typedef struct profiler_v4 table;
typedef struct profiler_event_v4 description;
typedef union profiler_state_details state_details;

static ncclResult_t init(void **context, int *given_mask, const char *name, uint64_t hash,
                         int nodes, int size, int rank, profiler_logger logger) {
    return hash ? init_named(context, given_mask, name, nodes, size, rank, logger)
                : ncclInternalError;
}
#else
typedef struct profiler_old table;
typedef struct profiler_event_old description;
typedef union profiler_state_details_old state_details;

static ncclResult_t init(void **context, int *given_mask) {
    return open_context(context, given_mask, "");
}
#endif

#if VERSION >= 4
#define COLL details.coll
#define P2P details.p2p
#elif VERSION == 3
#define COLL coll_v3.fields
#define P2P p2p_v2.fields
#elif VERSION == 2
#define COLL coll_v2
#define P2P p2p_v2.fields
#else
#define COLL coll_v1
#define P2P p2p_v1
#endif

#if VERSION == 1
#define WORD "#%d"
#else
#define WORD "%s"
#endif

static void describe(const description *event, char text[LINE_SIZE]) {
    const union profiler_details *details = &event->details;
    const struct profiler_proxy_op *proxy = &details->proxy_op;
#define SAY(type, ...)                                                                             \
    case type: snprintf(text, LINE_SIZE, __VA_ARGS__); break
    switch (event->type) {
        SAY(PROFILE_GROUP, "Group");
        SAY(PROFILE_COLL, "Coll %lu " WORD " %zu " WORD " %d %d %d " WORD " " WORD " %d",
            event->COLL.sequence, event->COLL.function, event->COLL.count, event->COLL.type,
            event->COLL.root, event->COLL.channels, event->COLL.warps, event->COLL.algorithm,
            event->COLL.protocol, event->COLL.send == event->COLL.recv);
        SAY(PROFILE_P2P, "P2p " WORD " %zu " WORD " %d", event->P2P.function, event->P2P.count,
            event->P2P.type, event->P2P.peer);
        SAY(PROFILE_PROXY_OP, "ProxyOp %d %d %d %d %d %d", proxy->pid == getpid(), proxy->channel,
            proxy->peer, proxy->steps, proxy->chunk_size, proxy->is_send);
        SAY(PROFILE_PROXY_STEP, "ProxyStep %d", details->step);
        SAY(PROFILE_PROXY_CTRL, "ProxyCtrl");
        SAY(PROFILE_KERNEL_CH, "KernelCh %d", details->kernel_ch.channel);
        SAY(PROFILE_NET_PLUGIN, "NetPlugin %ld", details->net.id);
#if VERSION >= 5
        SAY(PROFILE_GROUP_API, "GroupApi %d %d", details->group_api.captured,
            details->group_api.depth);
        SAY(PROFILE_COLL_API, "CollApi %s %zu", details->coll_api.function,
            details->coll_api.count);
        SAY(PROFILE_P2P_API, "P2pApi %s %zu", details->p2p_api.function, details->p2p_api.count);
#endif
    default: snprintf(text, LINE_SIZE, "Type%lu", (unsigned long)event->type);
    }
#if VERSION >= 5
    if (event->type == PROFILE_COLL || event->type == PROFILE_P2P)
        snprintf(text + strlen(text), 64, " in %.5s",
                 NAME(event->type == PROFILE_COLL ? event->grouped_coll.group
                                                  : event->grouped_p2p.group));
#endif
#if VERSION >= 7 // the tag is the last field of the longest event
    if (event->type == PROFILE_COLL)
        snprintf(text + strlen(text), 32, " tag %lu", ((const uint64_t *)event)[16]);
#endif
}

static ncclResult_t start_event(void *context, void **handle, description *event) {
    char text[LINE_SIZE];
    describe(event, text);
    void *made =
        announce("%s rank %d of %s < %s", text, event->rank, NAME(context), NAME(event->parent));
    *handle = event->type & setting("JOURNAL_IGNORES") ? NULL : made;
    return ncclSuccess;
}

static ncclResult_t stop_event(void *handle) {
    dprintf(STDOUT_FILENO, "stop %s\n", NAME(handle));
    return ncclSuccess;
}

static ncclResult_t record_state(void *handle, enum profiler_state state, state_details *details) {
    bool has_details =
        state == PROFILER_PROXY_CTRL_APPEND_END || (VERSION >= 4 && state == PROFILER_SEND_WAIT);
    dprintf(STDOUT_FILENO, "state %d with %d %s\n", state, has_details ? details->appended : 0,
            NAME(handle));
    return ncclSuccess;
}

static ncclResult_t finalize(void *context) {
    dprintf(STDOUT_FILENO, "finalize %s\n", NAME(context));
    return ncclSuccess;
}

__attribute__((visibility("default")))
const table TABLE = {"journal", init, start_event, stop_event, record_state, finalize};
