// A collective whose ranks are all in one launch. It works on the callers' own buffers, so each
// input of an all-reduce is read once and each output written once, and nothing waits.
#pragma once

#include "cuda/pattern.cuh"
#include "cuda/reduce.cuh"
#include "cuda/waits.cuh"

struct DirectTables {
    gpu_source sources[GPU_MAX_DOMAIN];
    char *targets[GPU_MAX_DOMAIN];
};

// If one rank has aborted, the others have lost it. Reads of host memory are slow and queue up, so
// a block makes only one unless that has happened.
INLINE bool may_all_start(const gpu_call &call, const gpu_share *shares) {
    if (barrier_all(threadIdx.x != 0 || !load_relaxed(&shares[0].rank->status->any_abandoned)))
        return true;
    load_acquire(&shares[0].rank->status->any_abandoned); // it is set last
    for_own_peers({0, call.size}, -1, [&](int rank) {
        if (!load_relaxed(&shares[rank].rank->status->abandoned))
            return;
        for (int other = 0; other < call.size; other++)
            if (!load_relaxed(&shares[other].rank->status->abandoned))
                stop_without_peer({shares[other].rank, &call.signature, nullptr, rank},
                                  GPU_FAULT_LOST_PEER);
    });
    return false;
}

// The grid has a row for each receiving rank, but only one for an all-reduce.
INLINE void run_direct(const gpu_call &call, const gpu_share *shares) {
    if (!may_all_start(call, shares))
        return;
    int receiver = (int)blockIdx.y;
    Pattern pattern = pattern_of(call, receiver);
    Team team = {(size_t)blockIdx.x * blockDim.x + threadIdx.x, (size_t)gridDim.x * blockDim.x};
    size_t offset = receiver * pattern.send_stride;
    if (!pattern.reduces) {
        for (int rank = pattern.from.first; rank < pattern.from.end; rank++)
            copy(team, shares[receiver].recv + rank * pattern.recv_stride,
                 shares[rank].send + offset, call.bytes);
        return;
    }
    if (pattern.from.first == pattern.from.end)
        return;
    DirectTables &tables = block_state<DirectTables>();
    for_own_peers(pattern.from, -1, [&](int rank) {
        tables.sources[rank] = {shares[rank].send + offset, scalar_of(call, shares[rank])};
        tables.targets[rank] = shares[rank].recv;
    });
    barrier();
    bool to_all = call.signature.function == FUNCTION_ALL_REDUCE;
    reduce(team, call, tables.sources, tables.targets + receiver, to_all ? call.size : 1,
           call.bytes);
}

KERNEL reference_direct(ARGUMENT gpu_call call, ARGUMENT gpu_shares shares) {
    run_direct(call, shares.of);
}

KERNEL reference_direct_few(ARGUMENT gpu_call call, ARGUMENT gpu_few_shares shares) {
    run_direct(call, shares.of);
}
