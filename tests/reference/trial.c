#include "trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ODD_GUARD_BYTES = 33,
    FILLER = 0xa5,
};

static size_t send_blocks(const struct trial *trial, int rank, int size) {
    enum collective c = trial->collective;
    if ((c == BROADCAST || c == SCATTER) && rank != trial->root)
        return 0;
    return c == REDUCE_SCATTER || c == SCATTER || c == ALL_TO_ALL ? size : 1;
}

static size_t recv_blocks(const struct trial *trial, int rank, int size) {
    enum collective c = trial->collective;
    if ((c == REDUCE || c == GATHER) && rank != trial->root)
        return 0;
    return c == ALL_GATHER || c == GATHER || c == ALL_TO_ALL ? size : 1;
}

static uint64_t expected(const struct trial *trial, int rank, int size, size_t index) {
    size_t own = rank * trial->count;
    int block = (int)(index / trial->count);
    switch (trial->collective) {
    case ALL_REDUCE:
    case REDUCE: return oracle_result(trial->type, trial->op, size, index);
    case REDUCE_SCATTER: return oracle_result(trial->type, trial->op, size, own + index);
    case BROADCAST: return oracle_input(trial->type, trial->root, index);
    case SCATTER: return oracle_input(trial->type, trial->root, own + index);
    case ALL_TO_ALL: return oracle_input(trial->type, block, own + index % trial->count);
    default: return oracle_input(trial->type, block, index % trial->count);
    }
}

static ncclResult_t issue(const struct trial *trial, ncclRedOp_t op, const void *send, void *recv,
                          ncclComm_t comm, cudaStream_t stream) {
    size_t count = trial->count;
    ncclDataType_t type = trial->type;
    switch (trial->collective) {
    case ALL_REDUCE: return ncclAllReduce(send, recv, count, type, op, comm, stream);
    case REDUCE: return ncclReduce(send, recv, count, type, op, trial->root, comm, stream);
    case REDUCE_SCATTER: return ncclReduceScatter(send, recv, count, type, op, comm, stream);
    case BROADCAST:
        return trial->in_place ? ncclBcast(recv, count, type, trial->root, comm, stream)
                               : ncclBroadcast(send, recv, count, type, trial->root, comm, stream);
    case ALL_GATHER: return ncclAllGather(send, recv, count, type, comm, stream);
    case GATHER: return ncclGather(send, recv, count, type, trial->root, comm, stream);
    case SCATTER: return ncclScatter(send, recv, count, type, trial->root, comm, stream);
    default: return ncclAlltoAll(send, recv, count, type, comm, stream);
    }
}

struct image trial_image(const struct trial *trial, int rank, int size) {
    size_t element = oracle_size(trial->type), block = trial->count * element;
    size_t sends = send_blocks(trial, rank, size), recvs = recv_blocks(trial, rank, size);
    size_t guard = trial->guard ? trial->guard : ODD_GUARD_BYTES;
    struct image image = {.bytes = (sends + recvs) * block + 4 * guard,
                          .send_at = guard,
                          .recv_at = guard,
                          .sends = sends,
                          .receives = recvs};
    if (!trial->in_place)
        image.recv_at += (sends * block / guard + 2) * guard;
    else if (sends > recvs && sends > 1)
        image.recv_at += rank * block;
    else if (recvs > sends && recvs > 1)
        image.send_at += rank * block;

    image.before = malloc(2 * image.bytes);
    if (!image.before)
        abort();
    image.after = image.before + image.bytes;
    memset(image.before, FILLER, image.bytes);
    for (size_t i = 0; i < sends * trial->count; i++)
        memcpy(image.before + image.send_at + i * element,
               &(uint64_t){oracle_input(trial->type, rank, i)}, element);
    memcpy(image.after, image.before, image.bytes);
    for (size_t i = 0; i < recvs * trial->count; i++)
        memcpy(image.after + image.recv_at + i * element,
               &(uint64_t){expected(trial, rank, size, i)}, element);
    return image;
}

ncclResult_t trial_issue(const struct trial *trial, const struct image *image, char *memory,
                         ncclComm_t comm, cudaStream_t stream) {
    ncclRedOp_t op = trial->op;
    ncclResult_t result = ncclSuccess;
    if (op == ORACLE_PREMUL_SUM)
        result = ncclRedOpCreatePreMulSum(&op, &(uint64_t){oracle_scalar(trial->type)}, trial->type,
                                          ncclScalarHostImmediate, comm);
    if (result == ncclSuccess)
        result = issue(trial, op, image->sends ? memory + image->send_at : NULL,
                       image->receives ? memory + image->recv_at : NULL, comm, stream);
    if (result == ncclSuccess && trial->op == ORACLE_PREMUL_SUM)
        result = ncclRedOpDestroy(op, comm);
    return result;
}

bool trial_passed(const struct trial *trial, const struct image *image, const char *memory) {
    if (memcmp(memory, image->after, image->bytes) == 0)
        return true;
    size_t at = 0;
    while (memory[at] == image->after[at])
        at++;
    fprintf(stderr,
            "collective %d, type %d, op %d, count %zu, root %d, in place %d, guard %zu: "
            "byte %td of the result is %02hhx, not %02hhx\n",
            trial->collective, trial->type, trial->op, trial->count, trial->root, trial->in_place,
            trial->guard, (ptrdiff_t)(at - image->recv_at), memory[at], image->after[at]);
    return false;
}
