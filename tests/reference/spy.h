// A profiler plugin that remembers everything, for the test that loaded it to read.
#pragma once

#include "nccl_profiler.h"

#include <pthread.h>

enum {
    SPY_MAX_EVENTS = 1024,
    SPY_MAX_STATES = 8,
};

// Its address is the event's handle.
struct spy_event {
    struct profiler_event_v5 described;
    pthread_t thread;
    int states[SPY_MAX_STATES];
    int state_count;
    size_t transferred; // at SendWait or RecvFlushWait
    int started_at;     // in one count of all starts and stops
    int stopped_at;     // zero while open
};

struct spy {
    pthread_mutex_t lock;
    int mask_to_set;

    // From the latest init.
    int version;
    int *mask;
    uint64_t hash;
    char name[32];
    int nodes, size, rank;

    int inits, finalizes;
    int clock;
    int event_count;
    struct spy_event events[SPY_MAX_EVENTS];
};
