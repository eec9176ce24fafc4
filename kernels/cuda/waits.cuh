// Waiting for a peer. A wait that lasts tells the host what it is for, and ends when the host says.
#pragma once

#include "cuda/layout.h"

// A step of one call between this rank and a peer.
struct Step {
    gpu_rank *rank;
    const signature *call;
    void *event;
    int peer, channel;
    bool is_send;
    uint32_t number, count;
};

// What a stopped rank has queued must not run: its peers would take that for the rest of the call
// that it left.
INLINE bool has_stopped(const gpu_rank *rank) {
    return load_relaxed(&rank->stopped);
}

// After an abort, the program may have put its buffers to other uses.
INLINE bool may_start(const gpu_rank *rank) {
    return barrier_all(threadIdx.x != 0 ||
                       !(has_stopped(rank) || load_relaxed(&rank->status->abandoned)));
}

INLINE signature own_call(const Step &step) {
    signature own = *step.call;
    own.rank = step.rank->rank;
    return own;
}

OUT_OF_LINE void stop_at(const Step &step, gpu_fault fault, const signature &theirs) {
    gpu_status *status = step.rank->status;
    if (!claim(&step.rank->stopped) || fault == GPU_FAULT_NONE)
        return;
    status->own = own_call(step);
    status->theirs = theirs;
    store_release(&status->fault, fault);
}

INLINE void stop_without_peer(const Step &step, gpu_fault fault) {
    signature lost = {};
    lost.rank = step.peer;
    stop_at(step, fault, lost);
}

// Numbers are not compared, since a replayed graph keeps those of its capture.
INLINE bool accepts(const Step &step, signature theirs) {
    theirs.number = step.call->number;
    if (!step.rank->strict || !signature_compare(step.call, &theirs))
        return true;
    stop_at(step, GPU_FAULT_MISMATCH, theirs);
    return false;
}

INLINE size_t pipe_index(const Step &step) {
    return gpu_pipe_index(step.rank->channels, step.peer, step.channel, step.is_send);
}

INLINE bool is_doomed(const gpu_status *status, const signature *call) {
    uint64_t number = load_acquire(&status->doomed_number);
    if (!number || call->number < number)
        return false;
    const signature *doomed = &status->doomed;
    return signature_is_p2p(doomed)
               ? call->function == doomed->function && call->peer == doomed->peer
               : !signature_is_p2p(call);
}

// Returns false if the rank is to stop.
template <class Ready> INLINE bool keep_waiting(const Step &step, Ready ready) {
    gpu_rank *rank = step.rank;
    gpu_wait *wait = &rank->waits[pipe_index(step)];
    store_relaxed((uint64_t *)&wait->event, (uint64_t)step.event);
    store_release(&wait->progress, (uint64_t)step.count << 32 | step.number);

    bool told = has_stopped(rank) || load_relaxed(&rank->status->stop) ||
                is_doomed(rank->status, step.call);
    // A peer may do its part and then leave, so look once more after hearing that it has.
    if (!told && !(load_acquire(&rank->gone[step.peer]) && !ready()))
        return true;
    stop_without_peer(step, told ? GPU_FAULT_NONE : GPU_FAULT_LOST_PEER);
    return false;
}

INLINE void end_wait(const Step &step) {
    store_relaxed(&step.rank->waits[pipe_index(step)].progress, 0);
}

template <class Ready> INLINE bool wait_until(const Step &step, Ready ready) {
    uint64_t spins = 0;
    while (!ready()) {
        relax();
        if (++spins % SPINS_PER_LOOK == 0 && !keep_waiting(step, ready))
            return false;
    }
    if (spins >= SPINS_PER_LOOK)
        end_wait(step);
    return true;
}
