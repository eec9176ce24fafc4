// One rank's side of a communicator on its GPU.
#pragma once

#include "gpu/region.h"
#include "gpu/topology.h"
#include "proxy/proxy.h"

struct gpu {
    struct proxy_watcher watcher; // first, so that the proxy's calls find the rest
    struct gpu *next;
    const struct gpu_context *context;
    struct proxy *proxy;
    int rank, size;
    bool strict;
    struct topology topology;

    struct region *memory, *pinned;
    struct region **peers; // by rank; NULL for one behind the proxy
    struct gpu_rank *on_gpu;
    struct gpu_message *messages; // on the GPU
    uint32_t most_messages;
    // In pinned memory.
    struct gpu_status *status;
    struct gpu_wait *waits;
    uint64_t *gone;

    struct crew *crew;
    _Atomic uint64_t crew_id; // still valid when the crew is gone
    uint64_t collectives;     // numbered here when the crew is the whole communicator, too

    // Events. Launches use the same pipes, so each waits for the one before, whatever its stream.
    void *latest, *latest_in_capture, *handoff;
    uint64_t capture; // that `latest_in_capture` belongs to
    bool is_in_graph; // which may be replayed at any time, so the rank's memory is never freed

    // The proxy thread's own.
    struct relay *relay; // NULL if all peers are mapped
    struct watch *watch;

    bool is_retired;
};

// All ranks call it together, once their proxies run. If some rank cannot use its GPU, it succeeds
// with `*made` NULL and the reason in `place->problem`.
ncclResult_t gpu_join(struct gpu_place *place, struct proxy *proxy, bool strict, struct gpu **made);

// Waits until this rank's kernels are done and their data has left, or the proxy has stopped.
void gpu_drain(struct gpu *gpu);

// Makes this rank's kernels end or do nothing, and gives one that is running a moment to end.
void gpu_abandon(struct gpu *gpu);

// Call when the proxy has ended. Freeing GPU memory waits for every kernel in the context, so it
// happens only when none of ours can be running, and only if `may_wait`; or else at a later call.
void gpu_retire(struct gpu *gpu, bool may_wait);

// For gpu_join: makes it known, and frees what earlier ranks had to leave.
void gpu_enlist(struct gpu *gpu);
