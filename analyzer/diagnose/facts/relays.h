// In a ring, a chain or a tree, each rank takes a step from all its inputs and passes it to all its
// outputs. So what it has consumed says what it has sent, whether or not that has come.
#pragma once

#include "hops.h"

// NCCL's own numbers. A ring under Simple moves chunks of two slices, and all else single steps.
enum {
    HG_RING_SLICE_STEPS = 2,
    HG_RING_CHUNK_STEPS = 4,
};

struct hg_flow {
    enum hg_shape {
        HG_RING, // in which every rank sends a chunk before it takes one
        HG_CHAIN,
        HG_TREE,
    } shape;
    const struct hg_op *op;
    bool is_simple;     // its protocol
    bool may_be_simple; // or nothing shows it. Only Simple uses registered buffers.
};

// Whether one of its steps may hold no data. Such a step writes no flag, and is waited for by
// nobody.
static inline bool hg_may_have_empty_steps(const struct hg_flow *flow) {
    return flow->shape == HG_RING && flow->op->kind == HG_ALL_REDUCE && !flow->is_simple;
}

// Whether what it has sent to a receiver that waits may belong to a later collective.
bool hg_sender_may_be_ahead(const struct hg_hop *hop);

// Whether the hops that have moved are those that would under this flow.
bool hg_flow_fits(struct hg_endpoints *endpoints, const struct hg_flow *flow);
void hg_inspect_relays(struct hg_endpoints *endpoints, const struct hg_flow *flow,
                       struct hg_peer_traffic *traffic);
