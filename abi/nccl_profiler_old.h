// Versions 1 (NCCL 2.23) to 3 (2.26) of the profiler interface, which later NCCLs still load. They
// share one table, and differ from version 4 in init, in states' details, and in Coll and P2p.
#pragma once

#include "nccl_profiler.h"

// Version 1 has numbers where the later ones have names.
struct profiler_coll_v1 {
    const char *comm_name;
    uint64_t comm_hash, sequence;
    uint8_t function;
    const void *send;
    void *recv;
    size_t count;
    int root;
    uint8_t type;
    uint32_t reduction;
    size_t traffic;
    uint8_t channels, warps, algorithm, protocol;
    int is_collnet, is_nvls;
};

struct profiler_p2p_v1 {
    const char *comm_name;
    uint64_t comm_hash;
    uint8_t function;
    void *buffer;
    uint8_t type;
    size_t count;
    int peer;
};

struct profiler_coll_v2 {
    const char *comm_name;
    uint64_t comm_hash, sequence;
    const char *function;
    const void *send;
    void *recv;
    size_t count;
    int root;
    const char *type;
    size_t traffic;
    uint8_t channels, warps;
    const char *algorithm, *protocol;
};

struct profiler_coll_v3 {
    const char *comm_name;
    uint64_t comm_hash;
    struct profiler_coll fields;
};

// Version 3's too. There is no channel count.
struct profiler_p2p_v2 {
    const char *comm_name;
    uint64_t comm_hash;
    struct profiler_p2p fields;
};

struct profiler_event_old {
    uint8_t type;
    void *parent;
    int rank;
    union {
        struct profiler_coll_v1 coll_v1;
        struct profiler_p2p_v1 p2p_v1;
        struct profiler_coll_v2 coll_v2;
        struct profiler_p2p_v2 p2p_v2;
        struct profiler_coll_v3 coll_v3;
        union profiler_details details; // of the other events
    };
};

union profiler_state_details_old {
    struct {
        size_t transferred;
        int steps;
    } proxy_op;
    int appended;
};

struct profiler_old {
    const char *name;
    ncclResult_t (*init)(void **context, int *mask);
    ncclResult_t (*start_event)(void *context, void **handle, struct profiler_event_old *event);
    ncclResult_t (*stop_event)(void *handle);
    ncclResult_t (*record_state)(void *handle, enum profiler_state state,
                                 union profiler_state_details_old *details);
    ncclResult_t (*finalize)(void *context);
};
