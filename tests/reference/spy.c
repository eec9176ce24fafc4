#include "spy.h"

#include <stdio.h>
#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED struct spy spy = {.lock = PTHREAD_MUTEX_INITIALIZER};

static ncclResult_t init(int version, void **context, uint64_t hash, int *mask, const char *name,
                         int nodes, int size, int rank) {
    pthread_mutex_lock(&spy.lock);
    *context = &spy;
    __atomic_store_n(mask, spy.mask_to_set, __ATOMIC_RELAXED);
    spy.version = version;
    spy.mask = mask;
    spy.hash = hash;
    snprintf(spy.name, sizeof spy.name, "%s", name ? name : "(none)");
    spy.nodes = nodes;
    spy.size = size;
    spy.rank = rank;
    spy.inits++;
    pthread_mutex_unlock(&spy.lock);
    return ncclSuccess;
}

static ncclResult_t start_event(void *context, void **handle, struct profiler_event_v5 *event) {
    pthread_mutex_lock(&spy.lock);
    if (context != &spy || spy.event_count == SPY_MAX_EVENTS || spy.finalizes == spy.inits)
        abort();
    *handle = &spy.events[spy.event_count];
    spy.events[spy.event_count++] = (struct spy_event){
        .described = *event, .thread = pthread_self(), .started_at = ++spy.clock};
    pthread_mutex_unlock(&spy.lock);
    return ncclSuccess;
}

static ncclResult_t stop_event(void *handle) {
    struct spy_event *event = handle;
    pthread_mutex_lock(&spy.lock);
    if (event->stopped_at || spy.finalizes == spy.inits)
        abort();
    event->stopped_at = ++spy.clock;
    pthread_mutex_unlock(&spy.lock);
    return ncclSuccess;
}

static ncclResult_t record_state(void *handle, enum profiler_state state,
                                 union profiler_state_details *details) {
    struct spy_event *event = handle;
    pthread_mutex_lock(&spy.lock);
    if (event->stopped_at || event->state_count == SPY_MAX_STATES)
        abort();
    event->states[event->state_count++] = state;
    if (state == PROFILER_SEND_WAIT || state == PROFILER_RECV_FLUSH_WAIT)
        event->transferred = details->transferred;
    pthread_mutex_unlock(&spy.lock);
    return ncclSuccess;
}

static ncclResult_t finalize(void *context) {
    pthread_mutex_lock(&spy.lock);
    spy.finalizes += context == &spy;
    pthread_mutex_unlock(&spy.lock);
    return ncclSuccess;
}

static ncclResult_t init_v4(void **context, int *mask, const char *name, uint64_t hash, int nodes,
                            int size, int rank, profiler_logger logger) {
    (void)logger;
    return init(4, context, hash, mask, name, nodes, size, rank);
}

static ncclResult_t start_event_v4(void *context, void **handle, struct profiler_event_v4 *event) {
    struct profiler_event_v5 newer = {event->type, event->parent, event->rank,
                                      .details = event->details};
    return start_event(context, handle, &newer);
}

EXPORTED const struct profiler_v4 ncclProfiler_v4 = {"spy",      init_v4,      start_event_v4,
                                                     stop_event, record_state, finalize};

#if SPY_VERSION >= 5
static ncclResult_t init_v5(void **context, uint64_t hash, int *mask, const char *name, int nodes,
                            int size, int rank, profiler_logger logger) {
    (void)logger;
    return init(5, context, hash, mask, name, nodes, size, rank);
}

EXPORTED const struct profiler_v5 ncclProfiler_v5 = {"spy",      init_v5,      start_event,
                                                     stop_event, record_state, finalize};
#endif
