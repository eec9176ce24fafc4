#include "gpu/enqueue.h"

#include "gpu/select.h"
#include "gpu/streams.h"
#include "gpu/watch.h"
#include "support/error.h"
#include "support/system.h"

#include <stdlib.h>
#include <string.h>

static ncclResult_t launch(const struct seat *lead, struct choice choice, void **arguments) {
    return CUDA(cuLaunchKernel, lead->gpu->context->kernels[choice.kernel], choice.columns,
                choice.rows, 1, GPU_THREADS, 1, 1, 0, lead->stream, arguments, NULL);
}

static struct gpu_share share_of(const struct seat *seat) {
    const struct task *task = seat->task;
    const struct operation *operation = &task->operation;
    struct gpu_share share = {seat->gpu->on_gpu, operation->send, operation->recv,
                              .scalar_address = operation->reduction.scalar_on_gpu,
                              // The profiler knows some collectives only by their parts.
                              .event =
                                  operation_is_whole(operation) ? task->part_event : task->event};
    memcpy(&share.scalar, operation->reduction.scalar, sizeof share.scalar);
    return share;
}

ncclResult_t enqueue_collective(struct seat *const *seats, int count) {
    const struct seat *lead = seats[0];
    struct gpu_call call = {lead->call, operation_bytes(&lead->task->operation), lead->gpu->size};
    struct choice choice = select_kernel(seats, count, &call);
    struct gpu_shares shares;
    memset(&shares, 0,
           choice.kernel == KERNEL_DIRECT_FEW ? sizeof(struct gpu_few_shares) : sizeof shares);
    for (int i = 0; i < count; i++) {
        shares.of[count == call.size ? seats[i]->gpu->rank : i] = share_of(seats[i]);
        watch_expect_steps(seats[i]->gpu);
    }
    enum order order = choice.uses_pipes ? ORDER_ALL : ORDER_RANK_0;
    RETURN_IF_FAILED(streams_join(seats, count, order));
    RETURN_IF_FAILED(launch(lead, choice, (void *[]){&call, &shares}));
    return streams_part(seats, count, order);
}

// A list of messages on its way to a rank's memory.
struct loader {
    const struct seat *lead;
    struct gpu_message_load load;
    uint32_t total, pipes;
    struct {
        uint32_t length, block;
        int32_t last;
    } * by_pipe;
};

static ncclResult_t flush(struct loader *loader) {
    if (loader->load.count == 0)
        return ncclSuccess;
    RETURN_IF_FAILED(launch(loader->lead, (struct choice){KERNEL_LOAD_MESSAGES, 1, 1},
                            (void *[]){&loader->load}));
    loader->load.target += loader->load.count;
    loader->load.count = 0;
    return ncclSuccess;
}

// One pipe's messages go to one block, in order.
static ncclResult_t add_message(struct loader *loader, const struct gpu *gpu,
                                const struct task *task) {
    const struct operation *operation = &task->operation;
    bool is_send = operation->function == FUNCTION_SEND;
    __typeof__(loader->by_pipe) pipe = &loader->by_pipe[2 * operation->peer + is_send];
    if (pipe->length++ == 0) {
        pipe->block = loader->pipes++ % gpu->topology.channels;
        pipe->last = -1;
    }
    loader->load.messages[loader->load.count++] =
        (struct gpu_message){signature_of(operation, gpu->rank, task->check.signature.number),
                             is_send ? (char *)operation->send : operation->recv,
                             task->event,
                             operation_bytes(operation),
                             pipe->last,
                             pipe->block};
    pipe->last = (int32_t)loader->total++;
    return loader->load.count == GPU_MESSAGES_PER_LOAD ? flush(loader) : ncclSuccess;
}

static ncclResult_t load_messages(struct loader *loader, const struct seat *seat) {
    for (const struct task *task = seat->task; task; task = task->next) {
        if (!is_gpu_message(task))
            continue;
        size_t own_bytes = task->own_send ? operation_bytes(task->own_send) : 0;
        if (task->operation.peer != seat->gpu->rank)
            RETURN_IF_FAILED(add_message(loader, seat->gpu, task));
        else if (own_bytes && task->own_send->send != task->operation.recv)
            RETURN_IF_FAILED(CUDA(cuMemcpyAsync, task->operation.recv, task->own_send->send,
                                  own_bytes, loader->lead->stream));
    }
    return flush(loader);
}

// A group may give one rank's messages several streams, and then all of them wait for all.
static ncclResult_t visit_other_streams(const struct seat *lead, const struct seat *seat,
                                        ncclResult_t (*visit)(struct seat *const *, int,
                                                              enum order)) {
    struct seat own = *lead, other = *seat;
    for (const struct task *task = seat->task; task; task = task->next) {
        if (!is_gpu_message(task) || task->operation.stream == other.stream)
            continue;
        other.stream = task->operation.stream;
        RETURN_IF_FAILED(visit((struct seat *[]){&own, &other}, 2, ORDER_NONE));
    }
    return ncclSuccess;
}

ncclResult_t enqueue_messages(struct seat *const *seats, int count) {
    const struct seat *lead = seats[0];
    struct gpu_message_lists lists = {0};
    struct choice choice = {KERNEL_MESSAGES, count};
    RETURN_IF_FAILED(streams_join(seats, count, ORDER_ALL));
    for (int i = 0; i < count; i++) {
        struct gpu *gpu = seats[i]->gpu;
        RETURN_IF_FAILED(visit_other_streams(lead, seats[i], streams_join));
        struct loader loader = {lead, {gpu->messages}};
        loader.by_pipe = calloc(2 * (size_t)gpu->size, sizeof *loader.by_pipe);
        ncclResult_t result = loader.by_pipe ? load_messages(&loader, seats[i]) : OUT_OF_MEMORY();
        free(loader.by_pipe);
        RETURN_IF_FAILED(result);
        lists.ranks[i] = gpu->on_gpu;
        lists.counts[i] = loader.total;
        if (loader.pipes > choice.rows)
            choice.rows = smaller(loader.pipes, gpu->topology.channels);
        watch_expect_steps(gpu);
    }
    if (choice.rows)
        RETURN_IF_FAILED(launch(lead, choice, (void *[]){&lists}));
    RETURN_IF_FAILED(streams_part(seats, count, ORDER_ALL));
    for (int i = 0; i < count; i++)
        RETURN_IF_FAILED(visit_other_streams(lead, seats[i], streams_part));
    return ncclSuccess;
}
