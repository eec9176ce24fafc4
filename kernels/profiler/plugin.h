// Loads the process's profiler plugin as NCCL does, and hides which interface version it has.
#pragma once

#include "nccl_profiler.h"

#include <pthread.h>

// One communicator's use of the plugin. With no plugin, every call does nothing.
struct profiler {
    // An abort from another thread must not finalize the context under a running callback.
    pthread_rwlock_t lock;
    const struct profiler_v5 *v5;
    const struct profiler_v4 *v4;
    void *context;
    int rank;
};

void profiler_init(struct profiler *profiler);
void profiler_destroy(struct profiler *profiler);

void profiler_attach(struct profiler *profiler, uint64_t hash, const char *name, int nodes,
                     int size, int rank);
void profiler_detach(struct profiler *profiler);

// The events that the plugin wants now.
int profiler_mask(void);

// Returns the plugin's handle, which may be NULL. The other two ignore a NULL handle.
void *profiler_start(struct profiler *profiler, struct profiler_event_v5 *event);
void profiler_record(struct profiler *profiler, void *handle, enum profiler_state state,
                     size_t transferred);
void profiler_stop(struct profiler *profiler, void *handle);
