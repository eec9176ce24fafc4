// The libnccl.so.2 that the job has, but with one wrong bit. FLIP="CALL ELEMENT BIT" flips that
// bit, counted down from the element's highest, in the output of the process's CALL-th collective,
// send or receive. CALL 0 means every one.
#include "memory.h"
#include "nccl.h"
#include "vocabulary.h"

#include <stdlib.h>

#define NEXT(name) extern __typeof__(name) p##name
NEXT(ncclAllReduce);
NEXT(ncclReduce);
NEXT(ncclReduceScatter);
NEXT(ncclBroadcast);
NEXT(ncclAllGather);
NEXT(ncclAlltoAll);
NEXT(ncclGather);
NEXT(ncclScatter);
NEXT(ncclSend);
NEXT(ncclRecv);
NEXT(ncclGroupStart);
NEXT(ncclGroupEnd);
NEXT(ncclCommUserRank);

static _Thread_local struct flip {
    char *byte;
    unsigned char mask;
    void *stream;
} flips[256];
static _Thread_local size_t flip_count;
static _Thread_local int depth;

static ncclResult_t flip_if_launched(ncclResult_t result) {
    for (; !depth && flip_count; flip_count--) {
        const struct flip *flip = &flips[flip_count - 1];
        unsigned char byte;
        read_buffer(&byte, flip->byte, 1, flip->stream);
        byte ^= flip->mask;
        write_buffer(flip->byte, &byte, 1, flip->stream);
    }
    return result;
}

// `output` is NULL if the call has none on this rank.
static ncclResult_t spoil(ncclResult_t result, void *output, ncclDataType_t type, void *stream) {
    static long calls;
    char *text = getenv("FLIP");
    if (!text || result != ncclSuccess)
        return result;
    long call = strtol(text, &text, 10), element = strtol(text, &text, 10),
         bit = strtol(text, &text, 10), size = (long)hg_type_size((enum hg_type)(type + 1));
    if ((++calls == call || !call) && output && flip_count < HG_COUNT(flips))
        flips[flip_count++] = (struct flip){(char *)output + (element + 1) * size - 1 - bit / 8,
                                            0x80 >> bit % 8, stream};
    return flip_if_launched(result);
}

static void *at_root(void *output, int root, ncclComm_t comm) {
    int rank = -1;
    pncclCommUserRank(comm, &rank);
    return rank == root ? output : NULL;
}

ncclResult_t ncclGroupStart(void) {
    depth++;
    return pncclGroupStart();
}

ncclResult_t ncclGroupEnd(void) {
    depth--;
    return flip_if_launched(pncclGroupEnd());
}

ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
    return spoil(pncclAllReduce(send, recv, count, type, op, comm, stream), recv, type, stream);
}

ncclResult_t ncclReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
    return spoil(pncclReduce(send, recv, count, type, op, root, comm, stream),
                 at_root(recv, root, comm), type, stream);
}

ncclResult_t ncclReduceScatter(const void *send, void *recv, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
    return spoil(pncclReduceScatter(send, recv, count, type, op, comm, stream), recv, type, stream);
}

ncclResult_t ncclBroadcast(const void *send, void *recv, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
    return spoil(pncclBroadcast(send, recv, count, type, root, comm, stream), recv, type, stream);
}

ncclResult_t ncclAllGather(const void *send, void *recv, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
    return spoil(pncclAllGather(send, recv, count, type, comm, stream), recv, type, stream);
}

ncclResult_t ncclAlltoAll(const void *send, void *recv, size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream) {
    return spoil(pncclAlltoAll(send, recv, count, type, comm, stream), recv, type, stream);
}

ncclResult_t ncclGather(const void *send, void *recv, size_t count, ncclDataType_t type, int root,
                        ncclComm_t comm, cudaStream_t stream) {
    return spoil(pncclGather(send, recv, count, type, root, comm, stream),
                 at_root(recv, root, comm), type, stream);
}

ncclResult_t ncclScatter(const void *send, void *recv, size_t count, ncclDataType_t type, int root,
                         ncclComm_t comm, cudaStream_t stream) {
    return spoil(pncclScatter(send, recv, count, type, root, comm, stream), recv, type, stream);
}

ncclResult_t ncclSend(const void *send, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    return spoil(pncclSend(send, count, type, peer, comm, stream), NULL, type, stream);
}

ncclResult_t ncclRecv(void *recv, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
    return spoil(pncclRecv(recv, count, type, peer, comm, stream), recv, type, stream);
}
