// NCCL's profiler plugin interface, versions 4 (2.27) to 7 (2.32). A plugin exports one table per
// version as `ncclProfiler_vN`. Versions 6 and 7 only add events and trailing fields to version 5.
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
    PROFILE_COPY_ENGINE = 7 << 12, // three types, from version 6 on
};

// An event starts if the mask asks for it or for one of its descendants.
static inline bool profiler_wants(int mask, uint64_t type) {
    enum {
        STEP = PROFILE_PROXY_STEP | PROFILE_NET_PLUGIN,
        PROXY_OP = PROFILE_PROXY_OP | STEP,
        COLL = PROFILE_COLL | PROFILE_KERNEL_CH | PROXY_OP,
        P2P = PROFILE_P2P | PROFILE_KERNEL_CH | PROXY_OP,
        GROUP = PROFILE_GROUP | COLL | P2P,
        COLL_API = PROFILE_COLL_API | PROFILE_COPY_ENGINE | COLL,
        P2P_API = PROFILE_P2P_API | P2P,
        GROUP_API = PROFILE_GROUP_API | PROFILE_KERNEL_LAUNCH | GROUP | COLL_API | P2P_API,
    };
    switch (type) {
    case PROFILE_PROXY_STEP: return mask & STEP;
    case PROFILE_PROXY_OP: return mask & PROXY_OP;
    case PROFILE_COLL: return mask & COLL;
    case PROFILE_P2P: return mask & P2P;
    case PROFILE_GROUP: return mask & GROUP;
    case PROFILE_COLL_API: return mask & COLL_API;
    case PROFILE_P2P_API: return mask & P2P_API;
    case PROFILE_GROUP_API: return mask & GROUP_API;
    default: return (unsigned)mask & type;
    }
}

// Each state is reported on entry.
enum profiler_state {
    PROFILER_SEND_GPU_WAIT = 8,
    PROFILER_SEND_WAIT = 9,
    PROFILER_RECV_WAIT = 10,
    PROFILER_RECV_FLUSH_WAIT = 11,
    PROFILER_RECV_GPU_WAIT = 12,
    PROFILER_PROXY_CTRL_IDLE = 13,
    PROFILER_PROXY_CTRL_APPEND_END = 18,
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

struct profiler_kernel_ch {
    uint8_t channel;
    uint64_t gpu_time;
};

struct profiler_net {
    int64_t id;
    void *data;
};

union profiler_details {
    struct profiler_group_api group_api;
    struct profiler_coll_api coll_api;
    struct profiler_p2p_api p2p_api;
    struct profiler_coll coll;
    struct profiler_p2p p2p;
    struct profiler_proxy_op proxy_op;
    int step;
    struct profiler_kernel_ch kernel_ch;
    struct profiler_net net;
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

// Version 4 has no Api events, so there an operation's parent is its Group.
static inline struct profiler_event_v4 profiler_event_as_v4(const struct profiler_event_v5 *event) {
    void *parent = event->type == PROFILE_COLL  ? event->grouped_coll.group
                   : event->type == PROFILE_P2P ? event->grouped_p2p.group
                                                : event->parent;
    return (struct profiler_event_v4){(uint8_t)event->type, parent, event->rank, event->details};
}

union profiler_state_details {
    size_t transferred;
    uint64_t gpu_time;
    int appended;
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
