// Steps for a scripted rank that move real values, on the host or the GPU. Buffers are overwritten
// as soon as their stream allows, so a copy that is taken late or early shows.
#include "../end_to_end/programs/script.h"
#include "memory.h"
#include "signature.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    POOL_BYTES = 96 << 20,
    STREAM_WITHOUT_LEGACY_ORDER = 1,
    CAPTURE_GLOBALLY = 0,
    PREMUL_ON_DEVICE = HG_PREMUL_SUM + 1,
};

struct call {
    enum hg_kind kind;
    enum hg_type type;
    int reduction;
    size_t count;
    int peer;
    bool in_place;
    bool stale; // nothing is written first, which might wait for the stream
    long at;    // if not negative: in place at that byte of the pool, which nothing else touches
    bool wild;  // any bits, in half of the elements; otherwise values from 1 to 2
    ncclComm_t comm;
    void *stream;
};

static char *pool;
static void *streams[2], *replayable;
static int depth;
static bool capturing;
static struct lease {
    char *start;
    size_t size;
    void *stream;
    ncclComm_t comm;
} leases[512];
static size_t lease_count;

static void reset_gpu(const char *step) {
    (void)step;
    CUDA(cuDevicePrimaryCtxReset_v2, 0);
}

static void use_gpu(const char *step) {
    (void)step;
    void *context;
    CUDA(cuInit, 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, 0);
    CUDA(cuCtxSetCurrent, context);
    CUDA(cuMemAlloc_v2, &pool, POOL_BYTES);
    for (size_t i = 0; i < HG_COUNT(streams); i++)
        CUDA(cuStreamCreate, &streams[i], STREAM_WITHOUT_LEGACY_ORDER);
}

static uint64_t random_bits(void) {
    static uint64_t drawn;
    return hg_mix((uint64_t)own_rank(), ++drawn);
}

static uint64_t random_element(const struct call *call) {
    static const struct {
        uint64_t one;
        int fraction_bits;
    } floats[] = {[HG_FLOAT16] = {0x3c00, 10},         [HG_FLOAT32] = {0x3f800000, 23},
                  [HG_FLOAT64] = {0x3ffULL << 52, 52}, [HG_BFLOAT16] = {0x3f80, 7},
                  [HG_FLOAT8_E4M3] = {0x38, 3},        [HG_FLOAT8_E5M2] = {0x3c, 2}};
    uint64_t bits = random_bits(), choice = random_bits();
    if (call->type < HG_FLOAT16 || (call->wild && choice % 2))
        return bits;
    int fraction_bits = floats[call->type].fraction_bits;
    uint64_t sign = 1ULL << (8 * hg_type_size(call->type) - 1),
             fraction = (1ULL << fraction_bits) - 1;
    uint64_t infinity = (sign - 1) & ~fraction;
    uint64_t edges[] = {0, 1, fraction, infinity - 1, infinity, infinity + 1};
    uint64_t magnitude = call->wild && choice % 16 == 0
                             ? edges[choice / 16 % HG_COUNT(edges)]
                             : floats[call->type].one | (bits & fraction);
    return magnitude | (call->wild ? bits & sign : 0);
}

static char *lease(const struct call *call, size_t elements) {
    static size_t used;
    size_t element_size = hg_type_size(call->type), size = elements * element_size;
    if (!pool)
        pool = malloc(POOL_BYTES);
    used = used + size > POOL_BYTES ? 0 : used;
    char *start = pool + used, *values = malloc(size + sizeof(uint64_t));
    if (!pool || !values || size > POOL_BYTES || lease_count == HG_COUNT(leases))
        give_up("no room for", "a buffer");
    used += (size + 7) / 8 * 8;
    for (size_t i = 0; i < elements; i++)
        memcpy(values + i * element_size, &(uint64_t){random_element(call)}, sizeof(uint64_t));
    if (!capturing && !call->stale)
        write_buffer(start, values, size, call->stream);
    free(values);
    leases[lease_count++] = (struct lease){start, size, call->stream, call->comm};
    return start;
}

static void after_call(ncclResult_t result) {
    for (size_t i = 0; result == ncclInProgress && i < lease_count; i++) {
        ncclResult_t state;
        for (check(ncclCommGetAsyncError(leases[i].comm, &state)); state == ncclInProgress;
             check(ncclCommGetAsyncError(leases[i].comm, &state)))
            usleep(100);
        check(state);
    }
    check(result == ncclInProgress ? ncclSuccess : result);
    for (; !depth && lease_count; lease_count--) {
        const struct lease *last = &leases[lease_count - 1];
        if (!capturing)
            fill_buffer(last->start, 0x5a, last->size, last->stream);
    }
}

static ncclRedOp_t operator_of(const struct call *call) {
    ncclRedOp_t op = (ncclRedOp_t)(call->reduction - 1);
    uint64_t scalar = random_element(&(struct call){.type = call->type});
    ncclDataType_t type = (ncclDataType_t)(call->type - 1);
    if (call->reduction == HG_PREMUL_SUM)
        check(ncclRedOpCreatePreMulSum(&op, &scalar, type, ncclScalarHostImmediate, call->comm));
    if (call->reduction == PREMUL_ON_DEVICE)
        check(ncclRedOpCreatePreMulSum(&op, lease(call, 1), type, ncclScalarDevice, call->comm));
    return op;
}

static ncclResult_t issue(const struct call *c, const char *in, char *out, ncclRedOp_t op) {
    ncclDataType_t type = (ncclDataType_t)(c->type - 1);
    switch (c->kind) {
    case HG_ALL_REDUCE: return ncclAllReduce(in, out, c->count, type, op, c->comm, c->stream);
    case HG_REDUCE: return ncclReduce(in, out, c->count, type, op, c->peer, c->comm, c->stream);
    case HG_REDUCE_SCATTER:
        return ncclReduceScatter(in, out, c->count, type, op, c->comm, c->stream);
    case HG_BROADCAST: return ncclBroadcast(in, out, c->count, type, c->peer, c->comm, c->stream);
    case HG_ALL_GATHER: return ncclAllGather(in, out, c->count, type, c->comm, c->stream);
    case HG_ALL_TO_ALL: return ncclAlltoAll(in, out, c->count, type, c->comm, c->stream);
    case HG_GATHER: return ncclGather(in, out, c->count, type, c->peer, c->comm, c->stream);
    case HG_SCATTER: return ncclScatter(in, out, c->count, type, c->peer, c->comm, c->stream);
    case HG_SEND: return ncclSend(in, c->count, type, c->peer, c->comm, c->stream);
    default: return ncclRecv(out, c->count, type, c->peer, c->comm, c->stream);
    }
}

static void make(const struct call *call) {
    int rank, size;
    check(ncclCommUserRank(call->comm, &rank));
    check(ncclCommCount(call->comm, &size));
    enum hg_kind kind = call->kind;
    bool spreads = kind == HG_REDUCE_SCATTER || kind == HG_SCATTER;
    bool collects = kind == HG_ALL_GATHER || kind == HG_GATHER;
    size_t elements = call->count * (spreads || collects || kind == HG_ALL_TO_ALL ? size : 1);
    size_t own_block = rank * call->count * hg_type_size(call->type);
    char *first = call->at < 0 ? lease(call, elements) : pool + call->at;
    char *second = call->in_place || call->at >= 0 ? first : lease(call, elements);
    ncclRedOp_t op = operator_of(call);
    after_call(issue(call, first + collects * own_block, second + spreads * own_block, op));
    if (op >= ncclNumOps)
        check(ncclRedOpDestroy(op, call->comm));
}

static struct call call_of(const char *step) {
    return (struct call){.kind = hg_value(&hg_kinds, word(step, "op", "AllReduce")),
                         .type = hg_value(&hg_types, word(step, "of", "float32")),
                         .reduction = hg_value(&hg_reductions, word(step, "by", "sum")),
                         .count = number(step, "count", 100),
                         .peer = (int)number(step, "peer", 0),
                         .in_place = number(step, "in_place", 0),
                         .stale = number(step, "stale", 0),
                         .at = number(step, "at", -1),
                         .wild = number(step, "wild", 0),
                         .comm = comms[number(step, "comm", 0)],
                         .stream = streams[number(step, "stream", 0)]};
}

static void call_once(const char *step) {
    struct call call = call_of(step);
    make(&call);
}

static void open_group(const char *step) {
    (void)step;
    depth++;
    check(ncclGroupStart());
}

static void launch_group(const char *step) {
    (void)step;
    depth--;
    after_call(ncclGroupEnd());
}

static void pass_round_ring(struct call call) {
    open_group("");
    call.in_place = false;
    call.kind = HG_SEND;
    call.peer = (own_rank() + 1) % world_size();
    make(&call);
    call.kind = HG_RECV;
    call.peer = (own_rank() + world_size() - 1) % world_size();
    make(&call);
    launch_group("");
}

// 28 calls for each type. Those of every other type are one group.
static void every_operation(const char *step) {
    struct call call = call_of(step);
    for (call.type = HG_INT8; call.type <= HG_FLOAT8_E5M2; call.type++) {
        if (call.type % 2)
            open_group(step);
        for (call.kind = HG_ALL_REDUCE; call.kind <= HG_SCATTER; call.kind++) {
            int last = call.kind <= HG_REDUCE_SCATTER ? PREMUL_ON_DEVICE : HG_SUM;
            for (call.reduction = HG_SUM; call.reduction <= last; call.reduction++) {
                call.peer = (call.peer + 1) % world_size();
                call.in_place = call.kind != HG_ALL_TO_ALL && (call.type / 2 + call.reduction) % 2;
                make(&call);
            }
        }
        if (call.type % 2)
            launch_group(step);
        pass_round_ring(call);
    }
}

static void synchronize(const char *step) {
    CUDA(cuStreamSynchronize, call_of(step).stream);
}

static void begin_capture(const char *step) {
    CUDA(cuStreamBeginCapture_v2, call_of(step).stream, CAPTURE_GLOBALLY);
    capturing = true;
}

static void end_capture(const char *step) {
    void *graph;
    capturing = false;
    CUDA(cuStreamEndCapture, call_of(step).stream, &graph);
    CUDA(cuGraphInstantiateWithFlags, &replayable, graph, 0);
    CUDA(cuGraphDestroy, graph);
}

static void replay(const char *step) {
    CUDA(cuGraphLaunch, replayable, call_of(step).stream);
}

static void drop_graph(const char *step) {
    (void)step;
    CUDA(cuGraphExecDestroy, replayable);
}

const struct verb gpu_verbs[] = {
    {"use_gpu", use_gpu},
    {"reset_gpu", reset_gpu},
    {"call", call_once},
    {"open_group", open_group},
    {"launch_group", launch_group},
    {"every_operation", every_operation},
    {"synchronize", synchronize},
    {"begin_capture", begin_capture},
    {"end_capture", end_capture},
    {"replay", replay},
    {"drop_graph", drop_graph},
    {0},
};
