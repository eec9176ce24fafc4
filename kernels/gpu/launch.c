#include "gpu/launch.h"

#include "gpu/enqueue.h"
#include "gpu/meeting.h"
#include "gpu/select.h"
#include "gpu/streams.h"
#include "support/error.h"

static bool is_within_crew(const struct gpu *gpu, const struct operation *operation) {
    return operation_is_p2p(operation) ? crew_seat_of(gpu->crew, operation->peer) >= 0
                                       : gpu->crew->size == gpu->size;
}

ncclResult_t gpu_prepare(struct gpu *gpu, struct task *tasks) {
    uint32_t messages = 0;
    for (struct task *task = tasks; task; task = task->next) {
        const struct operation *operation = &task->operation;
        if (!operation->on_gpu)
            continue;
        task->skips_proxy = !gpu->strict || operation->is_part || is_within_crew(gpu, operation);
        messages += is_gpu_message(task);
        select_describe(gpu, operation, &task->program);
    }
    if (messages > gpu->most_messages)
        return FAIL(ncclInvalidUsage,
                    "a group has %u sends and receives on one communicator, and the reference "
                    "backend takes at most %u",
                    messages, gpu->most_messages);
    return ncclSuccess;
}

// The members of one crew that this thread has work for.
struct party {
    int count;
    struct gpu_work *work[GPU_MAX_DOMAIN];
};

static struct party take_party(struct gpu_work **list) {
    struct party party = {0};
    const struct crew *crew = (*list)->gpu->crew;
    while (*list) {
        if ((*list)->gpu->crew == crew) {
            party.work[party.count++] = *list;
            *list = (*list)->next;
        } else {
            list = &(*list)->next;
        }
    }
    return party;
}

// Moves on to the next collective, or else to the first message.
static struct task *next_task(struct gpu_work *work) {
    while (work->tasks && (!work->tasks->operation.on_gpu || work->tasks->operation.is_part))
        work->tasks = work->tasks->next;
    return work->tasks;
}

static ncclResult_t take_seat(struct seat *seats, struct seat **list, int *count,
                              const struct gpu_work *work) {
    struct seat *seat = &seats[*count];
    *seat = (struct seat){work->gpu, work->tasks, .stream = work->tasks->operation.stream};
    list[(*count)++] = seat;
    if (seat == seats || seat->stream != seats->stream)
        return streams_find_capture(seat->stream, &seat->capture);
    seat->capture = seats->capture;
    return ncclSuccess;
}

// Returns ncclInProgress if there may be more.
static ncclResult_t launch_oldest_collective(const struct party *party) {
    uint64_t oldest = UINT64_MAX;
    bool is_due[GPU_MAX_DOMAIN];
    for (int i = 0; i < party->count; i++) {
        const struct task *task = next_task(party->work[i]);
        is_due[i] = task && !operation_is_p2p(&task->operation);
        if (is_due[i] && party->work[i]->gpu->collectives < oldest)
            oldest = party->work[i]->gpu->collectives;
    }
    struct seat seats[GPU_MAX_DOMAIN], *list[GPU_MAX_DOMAIN];
    int count = 0;
    for (int i = 0; i < party->count; i++) {
        struct gpu_work *work = party->work[i];
        if (!is_due[i] || work->gpu->collectives != oldest)
            continue;
        RETURN_IF_FAILED(take_seat(seats, list, &count, work));
        // The proxy's count also has the collectives on host memory, and its disputes go by that.
        const struct task *task = work->tasks;
        work->gpu->collectives++;
        seats[count - 1].call =
            signature_of(&task->operation, work->gpu->rank,
                         task->skips_proxy ? oldest + 1 : task->check.signature.number);
        work->tasks = task->next;
    }
    if (count == 0)
        return ncclSuccess;
    RETURN_IF_FAILED(meeting_attend(list, count));
    return ncclInProgress;
}

static ncclResult_t check_messages(struct gpu *gpu, struct task *tasks, const struct seat *seat) {
    const void *stream = seat->stream;
    for (struct task *task = tasks; task; task = task->next) {
        if (!is_gpu_message(task))
            continue;
        if (gpu->strict && task->skips_proxy && task->operation.peer != gpu->rank)
            RETURN_IF_FAILED(crew_check_message(gpu, task));
        uint64_t capture = seat->capture;
        if (task->operation.stream != stream)
            RETURN_IF_FAILED(streams_find_capture(task->operation.stream, &capture));
        stream = task->operation.stream;
        if (capture != seat->capture)
            return FAIL(ncclInvalidUsage,
                        "rank %d: the streams of a group's sends and receives must all be in the "
                        "same graph capture, or all in none",
                        gpu->rank);
    }
    return ncclSuccess;
}

static ncclResult_t launch_party(const struct party *party) {
    ncclResult_t result;
    while ((result = launch_oldest_collective(party)) == ncclInProgress)
        continue;
    RETURN_IF_FAILED(result);

    struct seat seats[GPU_MAX_DOMAIN], *list[GPU_MAX_DOMAIN];
    int count = 0;
    for (int i = 0; i < party->count; i++) {
        struct gpu_work *work = party->work[i];
        if (!work->tasks)
            continue;
        RETURN_IF_FAILED(take_seat(seats, list, &count, work));
        RETURN_IF_FAILED(check_messages(work->gpu, work->tasks, &seats[count - 1]));
    }
    return meeting_launch(list, count, enqueue_messages);
}

ncclResult_t gpu_launch(struct gpu_work *work) {
    while (work) {
        void *wanted = work->gpu->context->handle, *current = NULL;
        struct party party = take_party(&work);
        driver.cuCtxGetCurrent(&current);
        if (current != wanted)
            RETURN_IF_FAILED(CUDA(cuCtxPushCurrent_v2, wanted));
        ncclResult_t result = launch_party(&party);
        if (current != wanted)
            driver.cuCtxPopCurrent_v2(&current);
        RETURN_IF_FAILED(result);
    }
    return ncclSuccess;
}
