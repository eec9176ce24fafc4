#include "convoy.h"

#include "copy_driver.h"
#include "ledger.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hg_convoy *convoys;
static _Thread_local char this_thread;

void hg_convoy_open(struct hg_convoy *convoy) {
    pthread_mutex_lock(&lock);
    if (!convoy->is_closed) {
        convoy->next = convoys;
        convoys = convoy;
    }
    pthread_mutex_unlock(&lock);
}

static void destroy_events(struct hg_convoy *convoy) {
    int mode;
    if (!(convoy->latest || convoy->copied) || !hg_cuda_enter(convoy->context, &mode))
        return;
    if (convoy->latest)
        hg_cuda()->cuEventDestroy_v2(convoy->latest);
    if (convoy->copied)
        hg_cuda()->cuEventDestroy_v2(convoy->copied);
    hg_cuda_leave(mode);
}

// An abort may come during another thread's launch, which then has the events to destroy.
void hg_convoy_close(struct hg_convoy *convoy) {
    pthread_mutex_lock(&lock);
    bool is_ours = !convoy->is_closed && !convoy->is_entered;
    convoy->is_closed = true;
    struct hg_convoy **place = &convoys;
    while (*place && *place != convoy)
        place = &(*place)->next;
    if (*place)
        *place = convoy->next;
    pthread_mutex_unlock(&lock);
    if (is_ours)
        destroy_events(convoy);
}

void hg_convoy_place(struct hg_convoy *convoy, void *context) {
    if (!HG_LOAD(convoy->context))
        HG_STORE(convoy->context, context);
}

static bool is_same_stream(const void *a, const void *b) {
    return a == b && (uintptr_t)a != CU_STREAM_OF_EACH_THREAD;
}

static bool uses_stream(const struct hg_batch *batch, const void *stream) {
    HG_EACH(check, batch->checks) {
        if (is_same_stream(hg_stream_of(check), stream))
            return true;
    }
    return false;
}

static bool has_messages(const struct hg_batch *batch) {
    HG_EACH(check, batch->checks) {
        if (hg_is_p2p(check->op.kind))
            return true;
    }
    return false;
}

// Whether copies of its own may be waiting, which the batch would not follow anyway.
static bool is_in_the_way(const struct hg_convoy *other, const struct hg_batch *batch) {
    if (other->copier)
        return other->copier != &this_thread || !uses_stream(batch, other->copy_stream);
    return other->copied && !uses_stream(batch, other->copy_stream) &&
           hg_cuda()->cuEventQuery(other->copied) == CU_NOT_READY;
}

// Jobs post messages long before their peers do, and meanwhile work on other communicators. A copy
// behind such a kernel could hold up even the job's own kernels and copies.
static bool is_crowded(const struct hg_convoy *convoy, const struct hg_batch *batch) {
    bool may_be_early = has_messages(batch);
    for (const struct hg_convoy *other = convoys; other; other = other->next) {
        const void *context = HG_LOAD(other->context);
        if (other != convoy && (!context || context == batch->context) &&
            (may_be_early || is_in_the_way(other, batch)))
            return true;
    }
    return false;
}

// False if it has been closed.
static bool admit(struct hg_convoy *convoy, struct hg_batch *batch) {
    pthread_mutex_lock(&lock);
    bool is_open = !convoy->is_closed;
    bool copies = is_open && hg_batch_has_chosen(batch);
    bool is_safe = copies && (!convoy->is_adrift || uses_stream(batch, convoy->stream)) &&
                   !is_crowded(convoy, batch);
    convoy->is_entered = is_open;
    if (is_safe) {
        convoy->copier = &this_thread;
        convoy->copy_stream = hg_first_stream(batch);
    }
    pthread_mutex_unlock(&lock);
    if (!is_safe)
        hg_batch_decline(batch);
    if (copies && !is_safe)
        hg_excuse(HG_CROWDED, "some operations are not verified: they run beside other NCCL work "
                              "on their GPU, where copying their buffers is not safe.");
    return is_open;
}

// Without copies on either side, NCCL's own order is enough.
static bool follow_latest(const struct hg_convoy *convoy, const struct hg_batch *batch) {
    if (!convoy->latest || convoy->is_adrift || !(convoy->had_copies || convoy->copier))
        return true;
    HG_EACH(check, batch->checks) {
        void *stream = hg_stream_of(check);
        bool is_repeat = check > batch->checks.items && stream == hg_stream_of(check - 1);
        if (!is_repeat && !is_same_stream(stream, convoy->stream) &&
            hg_cuda()->cuStreamWaitEvent(stream, convoy->latest, 0) != CU_OK)
            return false;
    }
    return true;
}

bool hg_convoy_enter(struct hg_convoy *convoy, struct hg_batch *batch) {
    int mode;
    if (!hg_cuda_enter(batch->context, &mode))
        return true; // nor can anything be copied
    bool follows = !admit(convoy, batch) || follow_latest(convoy, batch);
    hg_cuda_leave(mode);
    return follows;
}

static bool record(void **event, void *stream) {
    return (*event || hg_cuda()->cuEventCreate(event, CU_EVENT_WITHOUT_TIMING) == CU_OK) &&
           hg_cuda()->cuEventRecord(*event, stream) == CU_OK;
}

static void mark(struct hg_convoy *convoy, void *stream, bool is_launched) {
    int mode;
    convoy->stream = stream;
    convoy->had_copies = convoy->copier;
    convoy->is_adrift = true;
    if (!hg_cuda_enter(convoy->context, &mode))
        return;
    if (convoy->copier)
        record(&convoy->copied, stream);
    convoy->is_adrift = !is_launched || !record(&convoy->latest, stream);
    hg_cuda_leave(mode);
}

void hg_convoy_leave(struct hg_convoy *convoy, const struct hg_batch *batch, bool is_launched) {
    if (!convoy->is_entered)
        return;
    if (batch)
        mark(convoy, hg_first_stream(batch), is_launched);
    pthread_mutex_lock(&lock);
    bool is_closed = convoy->is_closed;
    convoy->is_entered = false;
    convoy->copier = NULL;
    pthread_mutex_unlock(&lock);
    if (is_closed)
        destroy_events(convoy);
}
