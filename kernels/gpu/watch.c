#include "gpu/watch.h"

#include "gpu/relay.h"
#include "profiler/events.h"
#include "support/error.h"
#include "support/system.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    LOOK_MS = 50,
    // After a step or a launch, the relay first spins, then naps, and at last only looks.
    SPIN_US = 500,
    NAP_US = 1000000,
    NAP_MS = 1,
    IDLE_RELAY_MS = 10,
    // After a dispute, for the calls before it. In a replay, their numbers do not show their order.
    GRACE_US = 2000000,
};

// The wait in one direction with one peer, for collectives or for messages.
struct shown {
    struct gpu_wait wait;
    int channel;
    bool is_open;
    void *transfer_event, *step_event;
};

struct watch {
    _Atomic uint64_t active_us;
    uint64_t looked_us, disputed_us;
    atomic_flag doomed;
    bool has_told_peers;
    struct shown shown[]; // by gpu_pipe_index, as if there were one channel
};

bool watch_has_stopped(const struct gpu *gpu) {
    return __atomic_load_n(&gpu->status->stop, __ATOMIC_RELAXED);
}

static void stop_kernels(struct proxy_watcher *watcher) {
    __atomic_store_n(&((struct gpu *)watcher)->status->stop, true, __ATOMIC_RELAXED);
}

void watch_doom(struct gpu *gpu, const struct signature *call) {
    if (atomic_flag_test_and_set(&gpu->watch->doomed))
        return;
    gpu->status->doomed = *call;
    __atomic_store_n(&gpu->status->doomed_number, call->number, __ATOMIC_RELEASE);
}

void watch_expect_steps(struct gpu *gpu) {
    if (!gpu->relay)
        return;
    gpu->watch->active_us = system_now_us();
    eventfd_write(gpu->proxy->wake_fd, 1);
}

static enum gpu_fault fault_of(const struct gpu *gpu) {
    return __atomic_load_n(&gpu->status->fault, __ATOMIC_ACQUIRE);
}

static struct disagreement disagreement_of(const struct gpu_status *status) {
    return (struct disagreement){status->own, status->theirs, 1};
}

void watch_collect_fault(struct gpu *gpu) {
    enum gpu_fault fault = fault_of(gpu);
    if (fault == GPU_FAULT_NONE || gpu->proxy->error != ncclSuccess)
        return;
    struct disagreement sides = disagreement_of(gpu->status);
    proxy_set_error(gpu->proxy,
                    fault == GPU_FAULT_MISMATCH
                        ? disagreement_fail(&sides)
                        : FAIL(ncclRemoteError,
                               "rank %d needs rank %d for %s, but it has exited or closed the "
                               "communicator",
                               gpu->rank, sides.odd.rank,
                               operation_function_name(sides.usual.function)));
}

static void pass_on_disputes(struct gpu *gpu) {
    struct checker *checker = &gpu->proxy->checker;
    if (fault_of(gpu) == GPU_FAULT_MISMATCH && !gpu->watch->has_told_peers) {
        struct disagreement sides = disagreement_of(gpu->status);
        checker_announce(checker, &gpu->proxy->mesh, &sides);
        gpu->watch->has_told_peers = true;
    }
    if (checker->state != DISPUTE_RAISED)
        return;
    const struct disagreement *dispute = &checker->dispute;
    watch_doom(gpu, dispute->odd.rank == gpu->rank ? &dispute->odd : &dispute->usual);
    if (!gpu->watch->disputed_us)
        gpu->watch->disputed_us = system_now_us();
    if (system_now_us() - gpu->watch->disputed_us > GRACE_US)
        stop_kernels(&gpu->watcher);
}

// The steps before the one that it waits for are done, and the last of them stands for all.
static void open_events(struct gpu *gpu, struct shown *shown, int peer, bool is_send) {
    struct profiler *profiler = &gpu->proxy->profiler;
    int mask = profiler_mask(), step = (int)(uint32_t)shown->wait.progress;
    bool is_message = shown->channel == gpu->topology.channels;
    struct profiler_proxy_op details = {
        getpid(),
        shown->channel,
        peer,
        (int)(shown->wait.progress >> 32),
        (int)(is_message ? gpu->topology.message_slot_bytes : gpu->topology.slot_bytes),
        is_send};
    static const enum profiler_state states[2][3] = {
        {PROFILER_RECV_WAIT, PROFILER_RECV_FLUSH_WAIT, PROFILER_RECV_GPU_WAIT},
        {PROFILER_SEND_GPU_WAIT, PROFILER_SEND_PEER_WAIT, PROFILER_SEND_WAIT}};
    shown->is_open = true;
    shown->transfer_event = event_start_proxy_op(profiler, mask, shown->wait.event, details);
    if (!shown->transfer_event)
        return;
    profiler_record(profiler, shown->transfer_event, PROFILER_PROXY_OP_IN_PROGRESS, 0);
    if (step > 0) {
        void *done = event_start_proxy_step(profiler, mask, shown->transfer_event, step - 1);
        for (int i = 0; i < 3; i++)
            profiler_record(profiler, done, states[is_send][i], 0);
        profiler_stop(profiler, done);
    }
    shown->step_event = event_start_proxy_step(profiler, mask, shown->transfer_event, step);
    for (int i = 0; i <= is_send; i++)
        profiler_record(profiler, shown->step_event, states[is_send][i], 0);
}

// Of the channels that wait, the lowest is shown.
static struct shown read_wait(const struct gpu *gpu, int peer, bool is_message, bool is_send) {
    int channels = gpu->topology.channels;
    for (int channel = is_message ? channels : 0; channel < channels + is_message; channel++) {
        struct gpu_wait *wait = &gpu->waits[gpu_pipe_index(channels, peer, channel, is_send)];
        uint64_t progress = __atomic_load_n(&wait->progress, __ATOMIC_ACQUIRE);
        if (progress)
            return (struct shown){{progress, __atomic_load_n(&wait->event, __ATOMIC_RELAXED)},
                                  channel};
    }
    return (struct shown){0};
}

// Returns whether a wait has lasted since the look before.
static bool look_at(struct gpu *gpu, int peer, bool is_message, bool is_send) {
    struct shown *shown = &gpu->watch->shown[gpu_pipe_index(1, peer, is_message, is_send)];
    struct shown now = read_wait(gpu, peer, is_message, is_send);
    if (now.wait.progress != shown->wait.progress || now.wait.event != shown->wait.event ||
        now.channel != shown->channel) {
        profiler_stop(&gpu->proxy->profiler, shown->step_event);
        profiler_stop(&gpu->proxy->profiler, shown->transfer_event);
        *shown = now;
        return false;
    }
    // The relay shows its own sends.
    if (now.wait.progress && !shown->is_open && (gpu->peers[peer] || !is_send))
        open_events(gpu, shown, peer, is_send);
    return now.wait.progress;
}

static ncclResult_t look(struct gpu *gpu) {
    for (int peer = 0; peer < gpu->size; peer++) {
        bool lasts = false;
        for (int kind = 0; kind < 4; kind++)
            lasts |= look_at(gpu, peer, kind / 2, kind % 2);
        if (!lasts)
            continue;
        // Only a socket shows that a peer has gone.
        struct link *link;
        RETURN_IF_FAILED(mesh_reach(&gpu->proxy->mesh, peer, &link));
        if (link_gone(link) && relay_has_delivered(link))
            __atomic_store_n(&gpu->gone[peer], true, __ATOMIC_RELEASE);
    }
    return ncclSuccess;
}

static ncclResult_t serve(struct proxy_watcher *watcher) {
    struct gpu *gpu = (struct gpu *)watcher;
    struct proxy *proxy = gpu->proxy;
    if (proxy->revoked) {
        stop_kernels(watcher);
        return ncclSuccess;
    }
    watch_collect_fault(gpu);
    pass_on_disputes(gpu);
    uint64_t now_us = system_now_us();
    if (gpu->relay) {
        RETURN_IF_FAILED(relay_serve(gpu));
        if (proxy->progressed)
            gpu->watch->active_us = now_us;
    }
    if (now_us - gpu->watch->looked_us < LOOK_MS * 1000 * 9 / 10)
        return ncclSuccess;
    gpu->watch->looked_us = now_us;
    return look(gpu);
}

static int timeout_ms(struct proxy_watcher *watcher) {
    struct gpu *gpu = (struct gpu *)watcher;
    if (!gpu->relay)
        return LOOK_MS;
    uint64_t active_us = gpu->watch->active_us, quiet_us = system_now_us() - active_us;
    if (quiet_us >= SPIN_US)
        return quiet_us < NAP_US ? NAP_MS : IDLE_RELAY_MS;
    sched_yield();
    return 0;
}

ncclResult_t watch_prepare(struct gpu *gpu) {
    size_t count = gpu_pipe_index(1, gpu->size, 0, false);
    gpu->watch = calloc(1, sizeof *gpu->watch + count * sizeof *gpu->watch->shown);
    gpu->watcher = (struct proxy_watcher){serve, timeout_ms, stop_kernels};
    return gpu->watch ? ncclSuccess : OUT_OF_MEMORY();
}
