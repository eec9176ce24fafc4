// What ranks compare of a call, and how a disagreement is worded. A signature is plain data and is
// compared inline, so that it serves any transport, and a kernel as well as the proxy.
#pragma once

#include "algorithms/operation.h"

#ifdef __CUDACC__
#define HOST_AND_GPU static inline __host__ __device__
#else
#define HOST_AND_GPU static inline
#endif

enum {
    SIGNATURE_PREMULTIPLIED = ncclNumOps, // its scalar may differ from rank to rank
};

struct signature {
    uint64_t number; // from 1, among a communicator's collectives or among one pair's messages
    uint64_t count;
    int32_t rank; // the caller
    int32_t peer; // or root, or 0
    uint8_t function, type, reduction;
    bool on_gpu;
};

enum difference {
    DIFFERS_IN_NOTHING,
    DIFFERS_IN_OPERATION,
    DIFFERS_IN_NUMBER,
    DIFFERS_IN_COUNT,
    DIFFERS_IN_TYPE,
    DIFFERS_IN_ROOT,
    DIFFERS_IN_REDUCTION,
    DIFFERS_IN_MEMORY,
};

struct disagreement {
    struct signature usual, odd;
    int usual_ranks; // how many are known to have made the usual call
};

HOST_AND_GPU bool signature_is_p2p(const struct signature *call) {
    return call->function == FUNCTION_SEND || call->function == FUNCTION_RECV;
}

// Of two ranks' collectives, or of a send and its receive.
HOST_AND_GPU enum difference signature_compare(const struct signature *a,
                                               const struct signature *b) {
    bool pair = signature_is_p2p(a) && signature_is_p2p(b);
    if (!pair && a->function != b->function)
        return DIFFERS_IN_OPERATION;
    if (a->number != b->number)
        return DIFFERS_IN_NUMBER;
    if (a->count != b->count)
        return DIFFERS_IN_COUNT;
    if (a->type != b->type)
        return DIFFERS_IN_TYPE;
    if (!pair && a->peer != b->peer)
        return DIFFERS_IN_ROOT;
    if (a->reduction != b->reduction)
        return DIFFERS_IN_REDUCTION;
    return a->on_gpu != b->on_gpu ? DIFFERS_IN_MEMORY : DIFFERS_IN_NOTHING;
}

struct signature signature_of(const struct operation *operation, int rank, uint64_t number);

// The usual call is that of the most ranks, and among equals that of the first. `call_of` gives
// NULL for a rank that has not called.
struct disagreement disagreement_find(const struct signature *(*call_of)(const void *calls, int i),
                                      const void *calls, int count);

// Records the disagreement for ncclGetLastError, and yields ncclInvalidUsage.
ncclResult_t disagreement_fail(const struct disagreement *disagreement);
