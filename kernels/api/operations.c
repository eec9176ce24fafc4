// Collectives, sends and receives: check the arguments and queue the work.
#include "api/export.h"
#include "api/reductions.h"
#include "core/group.h"
#include "support/error.h"
#include "support/system.h"

// How many times `count` elements each buffer holds on this rank. Zero if it is not used.
struct extents {
    size_t send;
    size_t recv;
};

static struct extents extents_of(const struct operation *operation, int rank, size_t size) {
    size_t at_root = operation->peer == rank;
    switch (operation->function) {
    case FUNCTION_BROADCAST: return (struct extents){at_root, 1};
    case FUNCTION_REDUCE: return (struct extents){1, at_root};
    case FUNCTION_ALL_GATHER: return (struct extents){1, size};
    case FUNCTION_REDUCE_SCATTER: return (struct extents){size, 1};
    case FUNCTION_SEND: return (struct extents){1, 0};
    case FUNCTION_RECV: return (struct extents){0, 1};
    case FUNCTION_ALL_TO_ALL: return (struct extents){size, size};
    case FUNCTION_GATHER: return (struct extents){1, at_root * size};
    case FUNCTION_SCATTER: return (struct extents){at_root * size, 1};
    default: return (struct extents){1, 1};
    }
}

// A bad pointer would otherwise crash the proxy thread, far from the call that passed it.
static ncclResult_t check_buffer(const char *function, const char *role, const char *buffer,
                                 size_t bytes) {
    if (bytes == 0)
        return ncclSuccess;
    if (!buffer)
        return FAIL(ncclInvalidArgument, "%s: the %s buffer is NULL", function, role);
    if (!system_can_read(buffer) || !system_can_read((const void *)((uintptr_t)buffer + bytes - 1)))
        return FAIL(ncclInvalidArgument, "%s: the %s buffer at %p is not %zu bytes of host memory",
                    function, role, (const void *)buffer, bytes);
    return ncclSuccess;
}

static ncclResult_t check(const char *function, const struct ncclComm *comm,
                          const struct operation *operation) {
    if (comm->finalized || comm->proxy.revoked)
        return FAIL(ncclInvalidUsage, "%s: the communicator was %s", function,
                    comm->proxy.revoked ? "revoked" : "finalized");
    if (operation->peer < 0 || operation->peer >= comm->size)
        return FAIL(ncclInvalidArgument, "%s: %s %d is not in 0..%d", function,
                    operation_is_p2p(operation) ? "peer" : "root", operation->peer, comm->size - 1);
    if ((unsigned)operation->type >= ncclNumTypes)
        return FAIL(ncclInvalidArgument, "%s: there is no data type %d", function,
                    (int)operation->type);
    if (operation->count > PTRDIFF_MAX / operation_type_size(operation->type) / comm->size)
        return FAIL(ncclInvalidArgument, "%s: a count of %zu is too large", function,
                    operation->count);
    size_t bytes = operation_bytes(operation);
    struct extents extents = extents_of(operation, comm->rank, comm->size);
    RETURN_IF_FAILED(check_buffer(function, "send", operation->send, extents.send * bytes));
    return check_buffer(function, "receive", operation->recv, extents.recv * bytes);
}

// Queues a send or a receive of block number `block` of the whole operation's buffer.
static ncclResult_t queue_part(struct ncclComm *comm, const struct operation *whole,
                               enum function function, int peer, int block) {
    size_t offset = block * operation_bytes(whole);
    struct operation part = *whole;
    part.function = function;
    part.peer = peer;
    part.is_part = true;
    part.send = function == FUNCTION_SEND ? whole->send + offset : NULL;
    part.recv = function == FUNCTION_RECV ? whole->recv + offset : NULL;
    return group_add_operation(comm, &part, comm->size == 1);
}

static ncclResult_t queue_parts(struct ncclComm *comm, const struct operation *whole) {
    bool to_all = whole->function == FUNCTION_ALL_TO_ALL;
    bool at_root = whole->peer == comm->rank;
    RETURN_IF_FAILED(group_add_operation(comm, whole, true)); // for the ranks to compare
    if (whole->function == FUNCTION_GATHER)
        RETURN_IF_FAILED(queue_part(comm, whole, FUNCTION_SEND, whole->peer, 0));
    for (int peer = 0; peer < comm->size && (to_all || at_root); peer++) {
        if (whole->function != FUNCTION_GATHER)
            RETURN_IF_FAILED(queue_part(comm, whole, FUNCTION_SEND, peer, peer));
        if (whole->function != FUNCTION_SCATTER)
            RETURN_IF_FAILED(queue_part(comm, whole, FUNCTION_RECV, peer, peer));
    }
    if (whole->function == FUNCTION_SCATTER)
        return queue_part(comm, whole, FUNCTION_RECV, whole->peer, 0);
    return ncclSuccess;
}

static ncclResult_t queue(const char *function, struct ncclComm *comm, struct operation *operation,
                          ncclRedOp_t op) {
    RETURN_IF_FAILED(check(function, comm, operation));
    RETURN_IF_FAILED(
        reductions_resolve(function, comm, op, operation->type, &operation->reduction));
    if (operation_is_p2p(operation))
        return group_add_operation(comm, operation, false);
    // NCCL drops empty collectives, and shows the profiler none of a single rank.
    if (operation->count == 0)
        return ncclSuccess;
    if (operation_is_whole(operation))
        return queue_parts(comm, operation);
    return group_add_operation(comm, operation, comm->size == 1);
}

static ncclResult_t call(const char *name, enum function function, const void *send, void *recv,
                         size_t count, ncclDataType_t type, ncclRedOp_t op, int peer,
                         ncclComm_t comm, cudaStream_t stream) {
    struct operation operation = {function,        send, recv, count, type, .peer = peer,
                                  .stream = stream};
    group_start();
    ncclResult_t result = comm_acquire_ready(name, comm);
    if (result == ncclSuccess) {
        result = queue(name, comm, &operation, op);
        comm_release(comm);
    }
    return group_end(result);
}

ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
    return call(__func__, FUNCTION_ALL_REDUCE, send, recv, count, type, op, 0, comm, stream);
}
EXPORT_ALIAS(ncclAllReduce);

ncclResult_t ncclReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
    return call(__func__, FUNCTION_REDUCE, send, recv, count, type, op, root, comm, stream);
}
EXPORT_ALIAS(ncclReduce);

ncclResult_t ncclReduceScatter(const void *send, void *recv, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
    return call(__func__, FUNCTION_REDUCE_SCATTER, send, recv, count, type, op, 0, comm, stream);
}
EXPORT_ALIAS(ncclReduceScatter);

ncclResult_t ncclBroadcast(const void *send, void *recv, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
    return call(__func__, FUNCTION_BROADCAST, send, recv, count, type, ncclSum, root, comm, stream);
}
EXPORT_ALIAS(ncclBroadcast);

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
    return call(__func__, FUNCTION_BROADCAST, buffer, buffer, count, type, ncclSum, root, comm,
                stream);
}
EXPORT_ALIAS(ncclBcast);

ncclResult_t ncclAllGather(const void *send, void *recv, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
    return call(__func__, FUNCTION_ALL_GATHER, send, recv, count, type, ncclSum, 0, comm, stream);
}
EXPORT_ALIAS(ncclAllGather);

ncclResult_t ncclAlltoAll(const void *send, void *recv, size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream) {
    return call(__func__, FUNCTION_ALL_TO_ALL, send, recv, count, type, ncclSum, 0, comm, stream);
}
EXPORT_ALIAS(ncclAlltoAll);

ncclResult_t ncclGather(const void *send, void *recv, size_t count, ncclDataType_t type, int root,
                        ncclComm_t comm, cudaStream_t stream) {
    return call(__func__, FUNCTION_GATHER, send, recv, count, type, ncclSum, root, comm, stream);
}
EXPORT_ALIAS(ncclGather);

ncclResult_t ncclScatter(const void *send, void *recv, size_t count, ncclDataType_t type, int root,
                         ncclComm_t comm, cudaStream_t stream) {
    return call(__func__, FUNCTION_SCATTER, send, recv, count, type, ncclSum, root, comm, stream);
}
EXPORT_ALIAS(ncclScatter);

ncclResult_t ncclSend(const void *send, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    return call(__func__, FUNCTION_SEND, send, NULL, count, type, ncclSum, peer, comm, stream);
}
EXPORT_ALIAS(ncclSend);

ncclResult_t ncclRecv(void *recv, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
    return call(__func__, FUNCTION_RECV, NULL, recv, count, type, ncclSum, peer, comm, stream);
}
EXPORT_ALIAS(ncclRecv);

// A config chooses among NCCL's kernels and their resources, so here it changes nothing.

ncclResult_t ncclAllReduceConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                                 ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream,
                                 const ncclCollConfig_t *config) {
    (void)config;
    return call(__func__, FUNCTION_ALL_REDUCE, send, recv, count, type, op, 0, comm, stream);
}
EXPORT_ALIAS(ncclAllReduceConfig);

ncclResult_t ncclReduceConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                              ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream,
                              const ncclCollConfig_t *config) {
    (void)config;
    return call(__func__, FUNCTION_REDUCE, send, recv, count, type, op, root, comm, stream);
}
EXPORT_ALIAS(ncclReduceConfig);

ncclResult_t ncclReduceScatterConfig(const void *send, void *recv, size_t count,
                                     ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                                     cudaStream_t stream, const ncclCollConfig_t *config) {
    (void)config;
    return call(__func__, FUNCTION_REDUCE_SCATTER, send, recv, count, type, op, 0, comm, stream);
}
EXPORT_ALIAS(ncclReduceScatterConfig);

ncclResult_t ncclBroadcastConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                                 int root, ncclComm_t comm, cudaStream_t stream,
                                 const ncclCollConfig_t *config) {
    (void)config;
    return call(__func__, FUNCTION_BROADCAST, send, recv, count, type, ncclSum, root, comm, stream);
}
EXPORT_ALIAS(ncclBroadcastConfig);

ncclResult_t ncclAllGatherConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                                 ncclComm_t comm, cudaStream_t stream,
                                 const ncclCollConfig_t *config) {
    (void)config;
    return call(__func__, FUNCTION_ALL_GATHER, send, recv, count, type, ncclSum, 0, comm, stream);
}
EXPORT_ALIAS(ncclAllGatherConfig);

ncclResult_t ncclAlltoAllConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                                ncclComm_t comm, cudaStream_t stream,
                                const ncclCollConfig_t *config) {
    (void)config;
    return call(__func__, FUNCTION_ALL_TO_ALL, send, recv, count, type, ncclSum, 0, comm, stream);
}
EXPORT_ALIAS(ncclAlltoAllConfig);

ncclResult_t ncclGatherConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                              int root, ncclComm_t comm, cudaStream_t stream,
                              const ncclCollConfig_t *config) {
    (void)config;
    return call(__func__, FUNCTION_GATHER, send, recv, count, type, ncclSum, root, comm, stream);
}
EXPORT_ALIAS(ncclGatherConfig);

ncclResult_t ncclScatterConfig(const void *send, void *recv, size_t count, ncclDataType_t type,
                               int root, ncclComm_t comm, cudaStream_t stream,
                               const ncclCollConfig_t *config) {
    (void)config;
    return call(__func__, FUNCTION_SCATTER, send, recv, count, type, ncclSum, root, comm, stream);
}
EXPORT_ALIAS(ncclScatterConfig);
