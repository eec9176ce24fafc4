// When a rank's GPU resources can go.
#include "gpu/gpu.h"

#include "gpu/crew.h"
#include "gpu/relay.h"
#include "gpu/watch.h"
#include "support/system.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    DRAIN_POLL_US = 200,
    ABANDON_WAIT_US = 200000,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpu *all;

static bool is_running(const struct gpu *gpu) {
    return gpu->latest && driver.cuEventQuery(gpu->latest) == DRIVER_NOT_READY;
}

static void destroy(struct gpu *gpu) {
    void *events[] = {gpu->latest, gpu->latest_in_capture, gpu->handoff};
    for (size_t i = 0; i < sizeof events / sizeof *events; i++)
        if (events[i])
            driver.cuEventDestroy_v2(events[i]);
    for (int rank = 0; gpu->peers && rank < gpu->size; rank++)
        region_release(gpu->peers[rank]);
    region_release(gpu->memory);
    region_release(gpu->pinned);
    free(gpu->peers);
    free(gpu->relay);
    free(gpu->watch);
    topology_clear(&gpu->topology);
    free(gpu);
}

// The context is current.
static void free_retired(const struct gpu_context *context) {
    struct gpu *freed = NULL;
    bool busy = false;
    pthread_mutex_lock(&lock);
    for (struct gpu *gpu = all; gpu && !busy; gpu = gpu->next)
        busy = gpu->context == context && is_running(gpu);
    for (struct gpu **place = &all; *place && !busy;) {
        struct gpu *gpu = *place;
        if (gpu->context != context || !gpu->is_retired || gpu->is_in_graph) {
            place = &gpu->next;
            continue;
        }
        *place = gpu->next;
        gpu->next = freed;
        freed = gpu;
    }
    pthread_mutex_unlock(&lock);
    while (freed) {
        struct gpu *gpu = freed;
        freed = gpu->next;
        destroy(gpu);
    }
}

// After a reset, the handle stands for a new context, and all that we had in the old one is gone.
static bool enter_if_alive(const struct gpu_context *context, struct context_visit *visit) {
    unsigned long long id;
    return driver.cuCtxGetId(context->handle, &id) == DRIVER_OK && id == context->id &&
           context_enter(context, visit) == ncclSuccess;
}

void gpu_enlist(struct gpu *gpu) {
    pthread_mutex_lock(&lock);
    gpu->next = all;
    all = gpu;
    pthread_mutex_unlock(&lock);
    free_retired(gpu->context);
}

void gpu_retire(struct gpu *gpu, bool may_wait) {
    const struct gpu_context *context = gpu->context;
    crew_release(gpu->crew);
    pthread_mutex_lock(&lock);
    gpu->is_retired = true;
    pthread_mutex_unlock(&lock);
    struct context_visit visit;
    if (may_wait && enter_if_alive(context, &visit)) {
        free_retired(context);
        context_leave(&visit);
    }
}

// A kernel that serves the whole communicator counts as rank 0's. Needs the lock.
static const struct gpu *rank_0_beside(const struct gpu *own) {
    for (struct gpu *gpu = all; gpu && own->crew->size == own->size; gpu = gpu->next)
        if (gpu->rank == 0 && gpu->crew_id == own->crew_id)
            return gpu;
    return own;
}

static bool may_be_written(const struct gpu *gpu) {
    pthread_mutex_lock(&lock);
    bool busy = is_running(gpu) || is_running(rank_0_beside(gpu));
    pthread_mutex_unlock(&lock);
    return busy;
}

// One that has not started may be behind work that never ends, hence the limit.
void gpu_abandon(struct gpu *gpu) {
    __atomic_store_n(&gpu->status->abandoned, true, __ATOMIC_RELAXED);
    __atomic_store_n(&gpu->status->stop, true, __ATOMIC_RELAXED);
    pthread_mutex_lock(&lock);
    __atomic_store_n(&rank_0_beside(gpu)->status->any_abandoned, true, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&lock);
    struct context_visit visit;
    if (!enter_if_alive(gpu->context, &visit))
        return;
    uint64_t deadline_us = system_now_us() + ABANDON_WAIT_US;
    while (may_be_written(gpu) && system_now_us() < deadline_us)
        usleep(DRAIN_POLL_US);
    context_leave(&visit);
}

void gpu_drain(struct gpu *gpu) {
    struct context_visit visit;
    if (!enter_if_alive(gpu->context, &visit))
        return;
    while (is_running(gpu) && !watch_has_stopped(gpu))
        usleep(DRAIN_POLL_US);
    context_leave(&visit);
    if (gpu->relay)
        relay_flush(gpu);
}
