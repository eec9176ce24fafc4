// Stands in for the library's collectives, sends and receives.
#include "launches.h"
#include "verifier.h"

#define WATCH(name, send, recv, op, ...)                                                           \
    hg_operation_begin(send, recv, op, comm);                                                      \
    return hg_operation_end(HG_REAL(name, __VA_ARGS__))

// Each collective has a second form, which also takes a config.
#define COLLECTIVE(name, op, parameters, ...)                                                      \
    static ncclResult_t watch_##name(const void *send, void *recv, size_t count,                   \
                                     UNPACK parameters, ncclComm_t comm, cudaStream_t stream) {    \
        WATCH(name, send, recv, op, send, recv, count, __VA_ARGS__, comm, stream);                 \
    }                                                                                              \
    static ncclResult_t watch_##name##Config(                                                      \
        const void *send, void *recv, size_t count, UNPACK parameters, ncclComm_t comm,            \
        cudaStream_t stream, const ncclCollConfig_t *config) {                                     \
        WATCH(name##Config, send, recv, op, send, recv, count, __VA_ARGS__, comm, stream, config); \
    }
#define UNPACK(...) __VA_ARGS__

COLLECTIVE(ncclAllReduce, op, (ncclDataType_t type, ncclRedOp_t op), type, op)
COLLECTIVE(ncclReduce, op, (ncclDataType_t type, ncclRedOp_t op, int root), type, op, root)
COLLECTIVE(ncclReduceScatter, op, (ncclDataType_t type, ncclRedOp_t op), type, op)
COLLECTIVE(ncclBroadcast, ncclSum, (ncclDataType_t type, int root), type, root)
COLLECTIVE(ncclAllGather, ncclSum, (ncclDataType_t type), type)
COLLECTIVE(ncclAlltoAll, ncclSum, (ncclDataType_t type), type)
COLLECTIVE(ncclGather, ncclSum, (ncclDataType_t type, int root), type, root)
COLLECTIVE(ncclScatter, ncclSum, (ncclDataType_t type, int root), type, root)

static ncclResult_t watch_ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root,
                                    ncclComm_t comm, cudaStream_t stream) {
    WATCH(ncclBcast, buffer, buffer, ncclSum, buffer, count, type, root, comm, stream);
}

static ncclResult_t watch_ncclSend(const void *send, size_t count, ncclDataType_t type, int peer,
                                   ncclComm_t comm, cudaStream_t stream) {
    WATCH(ncclSend, send, NULL, ncclSum, send, count, type, peer, comm, stream);
}

static ncclResult_t watch_ncclRecv(void *recv, size_t count, ncclDataType_t type, int peer,
                                   ncclComm_t comm, cudaStream_t stream) {
    WATCH(ncclRecv, NULL, recv, ncclSum, recv, count, type, peer, comm, stream);
}

#define REPLACE(name) HG_REPLACE(backend, name, watch_##name)
#define REPLACE_BOTH(name) (REPLACE(name), REPLACE(name##Config))

void hg_wrap_operations(struct hg_backend *backend) {
    REPLACE_BOTH(ncclAllReduce);
    REPLACE_BOTH(ncclReduce);
    REPLACE_BOTH(ncclReduceScatter);
    REPLACE_BOTH(ncclBroadcast);
    REPLACE_BOTH(ncclAllGather);
    REPLACE_BOTH(ncclAlltoAll);
    REPLACE_BOTH(ncclGather);
    REPLACE_BOTH(ncclScatter);
    REPLACE(ncclBcast);
    REPLACE(ncclSend);
    REPLACE(ncclRecv);
    HG_REPLACE(backend, ncclGroupStart, hg_group_start);
    HG_REPLACE(backend, ncclGroupEnd, hg_group_end);
    HG_REPLACE(backend, ncclGroupSimulateEnd, hg_group_simulate_end);
}
