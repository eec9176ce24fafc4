// NCCL's profiler plugin interface, versions 4 (2.27) to 6 (2.29). A plugin exports one table per
// version as `ncclProfiler_vN`. Version 6 only adds events that we never ask for.
#pragma once

#include "nccl.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Event types, which are also the bits of the activation mask.
enum {
    PROFILE_GROUP = 1 << 0,
    PROFILE_COLL = 1 << 1,
    PROFILE_P2P = 1 << 2,
    PROFILE_PROXY_OP = 1 << 3,
    PROFILE_PROXY_STEP = 1 << 4,
    PROFILE_PROXY_CTRL = 1 << 5,
    PROFILE_KERNEL_CH = 1 << 6,
    PROFILE_NET_PLUGIN = 1 << 7,
    PROFILE_GROUP_API = 1 << 8,
    PROFILE_COLL_API = 1 << 9,
    PROFILE_P2P_API = 1 << 10,
    PROFILE_KERNEL_LAUNCH = 1 << 11,
};

// Each state is reported on entry.
enum profiler_state {
    PROFILER_SEND_GPU_WAIT = 8,
    PROFILER_SEND_WAIT = 9,
    PROFILER_RECV_WAIT = 10,
    PROFILER_RECV_FLUSH_WAIT = 11,
    PROFILER_RECV_GPU_WAIT = 12,
    PROFILER_PROXY_OP_IN_PROGRESS = 19,
    PROFILER_SEND_PEER_WAIT = 20,
    PROFILER_GROUP_START_API_STOP = 23,
    PROFILER_GROUP_END_API_START = 24,
};

struct profiler_group_api {
    bool captured;
    int depth;
};

struct profiler_coll_api {
    const char *function;
    size_t count;
    const char *type;
    int root;
    void *stream;
    bool captured;
};

struct profiler_p2p_api {
    const char *function;
    size_t count;
    const char *type;
    void *stream;
    bool captured;
};

// From version 5 on, a pointer to the Group event follows this struct and the next.
struct profiler_coll {
    uint64_t sequence;
    const char *function;
    const void *send;
    void *recv;
    size_t count;
    int root;
    const char *type;
    uint8_t channels;
    uint8_t warps;
    const char *algorithm;
    const char *protocol;
};

struct profiler_p2p {
    const char *function;
    void *buffer;
    const char *type;
    size_t count;
    int peer;
    uint8_t channels;
};

struct profiler_proxy_op {
    pid_t pid;
    uint8_t channel;
    int peer;
    int steps;
    int chunk_size;
    int is_send;
};

union profiler_details {
    struct profiler_group_api group_api;
    struct profiler_coll_api coll_api;
    struct profiler_p2p_api p2p_api;
    struct profiler_coll coll;
    struct profiler_p2p p2p;
    struct profiler_proxy_op proxy_op;
    int step;
};

struct profiler_event_v4 {
    uint8_t type;
    void *parent;
    int rank;
    union profiler_details details;
};

struct profiler_event_v5 {
    uint64_t type;
    void *parent;
    int rank;
    union {
        union profiler_details details;
        struct {
            struct profiler_coll fields;
            void *group;
        } grouped_coll;
        struct {
            struct profiler_p2p fields;
            void *group;
        } grouped_p2p;
    };
};

union profiler_state_details {
    size_t transferred;
    uint64_t gpu_time;
};

typedef void (*profiler_logger)(int level, unsigned long flags, const char *file, int line,
                                const char *format, ...);

struct profiler_v4 {
    const char *name;
    ncclResult_t (*init)(void **context, int *mask, const char *comm_name, uint64_t comm_hash,
                         int nodes, int size, int rank, profiler_logger logger);
    ncclResult_t (*start_event)(void *context, void **handle, struct profiler_event_v4 *event);
    ncclResult_t (*stop_event)(void *handle);
    ncclResult_t (*record_state)(void *handle, enum profiler_state state,
                                 union profiler_state_details *details);
    ncclResult_t (*finalize)(void *context);
};

struct profiler_v5 {
    const char *name;
    ncclResult_t (*init)(void **context, uint64_t comm_hash, int *mask, const char *comm_name,
                         int nodes, int size, int rank, profiler_logger logger);
    ncclResult_t (*start_event)(void *context, void **handle, struct profiler_event_v5 *event);
    ncclResult_t (*stop_event)(void *handle);
    ncclResult_t (*record_state)(void *handle, enum profiler_state state,
                                 union profiler_state_details *details);
    ncclResult_t (*finalize)(void *context);
};
