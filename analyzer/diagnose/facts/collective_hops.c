// Works out how the data of a communicator's stuck collectives flows, which the records of a graph
// replay need not say.
#include "relays.h"

// What all of the waits have in common, as far as it is known.
struct plan {
    struct hg_op op;
    bool is_mixed;
    bool may_have_empty_steps;
};

static void merge(struct plan *plan, uint8_t *known, uint8_t value) {
    plan->is_mixed |= *known && value && *known != value;
    *known = value ? value : *known;
}

static struct plan find_plan(const struct hg_endpoints *endpoints) {
    struct plan plan = {0};
    HG_EACH(endpoint, *endpoints) {
        HG_EACH(wait, endpoint->waits) {
            const struct hg_op *op = &(*wait)->op;
            if (hg_runs_as_p2p(op->kind))
                continue;
            plan.op = plan.op.id ? plan.op : *op;
            plan.is_mixed |= op->kind != plan.op.kind || op->peer != plan.op.peer;
            merge(&plan, &plan.op.algorithm, op->algorithm);
            merge(&plan, &plan.op.protocol, op->protocol);
            plan.may_have_empty_steps |= op->kind == HG_ALL_REDUCE &&
                                         op->algorithm != HG_ALGO_TREE &&
                                         op->protocol != HG_PROTO_SIMPLE;
        }
    }
    return plan;
}

// Between GPUs only Simple moves a tail. A sender that has finished may be in a later operation, so
// it counts only if no other tells.
static bool is_simple(const struct plan *plan, const hg_hops *hops) {
    if (plan->op.protocol)
        return plan->op.protocol == HG_PROTO_SIMPLE;
    bool by_finished = false;
    HG_EACH(hop, *hops) {
        if (hg_is_by_proxy(hop) || hg_delivered(hop) <= hop->in->step)
            continue;
        if (hop->sender->waits.count)
            return hop->in->tail > hop->in->step;
        by_finished |= hop->in->tail > hop->in->step;
    }
    return by_finished;
}

// As a ring under Simple begins, each receiver rounds its credits up to a chunk.
static bool has_only_rounded_up(const hg_hops *hops) {
    HG_EACH(hop, *hops) {
        bool rounds = hop->out->head % HG_RING_CHUNK_STEPS == 0 &&
                      hop->out->head < hop->in->step + HG_RING_CHUNK_STEPS;
        if (!hg_is_by_proxy(hop) && hop->sender->waits.count &&
            (!hg_is_idle(hop) || (hg_has_new_credits(hop) && !rounds)))
            return false;
    }
    return true;
}

static bool has_new_credits(const hg_hops *hops) {
    HG_EACH(hop, *hops) {
        if (hop->sender->waits.count && hg_has_new_credits(hop))
            return true;
    }
    return false;
}

static uint64_t hash_ranks_named(const struct hg_peer_traffic *traffic) {
    HG_SCOPED hg_ranks ranks = {0};
    const hg_stalled_hops *hops = traffic->lost.count   ? &traffic->lost
                                  : traffic->held.count ? &traffic->held
                                                        : &traffic->owed;
    HG_EACH(hop, *hops) {
        *ADD(ranks) = hop->receiver->number;
        if (hop->fault != HG_DATA_HELD)
            *ADD(ranks) = hop->sender->number;
    }
    if (!ranks.count)
        hg_ranks_merge(&ranks, traffic->silent.count ? &traffic->silent : &traffic->in_every_group);
    hg_ranks_sort_unique(&ranks);
    return ranks.count ? hg_hash_bytes(0, ranks.items, ranks.count * sizeof(int)) : 0;
}

static void inspect_flow(struct hg_endpoints *endpoints, const struct hg_flow *flow,
                         const hg_hops *hops, struct hg_peer_traffic *traffic) {
    HG_EACH(hop, *hops)
        hg_compare_saved_steps(traffic, hop, hg_may_have_empty_steps(flow));
    hg_inspect_relays(endpoints, flow, traffic);
}

// A ring and a tree share connections. Where both fit, only what both say counts.
static bool agree(struct hg_endpoints *endpoints, const struct hg_flow *one,
                  const struct hg_flow *other, const hg_hops *hops) {
    struct hg_peer_traffic a = {0}, b = {0};
    inspect_flow(endpoints, one, hops, &a);
    inspect_flow(endpoints, other, hops, &b);
    bool same = hash_ranks_named(&a) == hash_ranks_named(&b) && hash_ranks_named(&a);
    hg_peer_traffic_free(&a);
    hg_peer_traffic_free(&b);
    return same;
}

// False if it cannot be told.
static bool find_flow(struct hg_endpoints *endpoints, const struct plan *plan, const hg_hops *hops,
                      struct hg_flow *flow) {
    const struct hg_op *op = &plan->op;
    bool is_open = !op->protocol && has_only_rounded_up(hops),
         simple = is_simple(plan, hops) || (is_open && has_new_credits(hops));
    // Such credits may also be those of empty steps under LL, which says something else.
    if (is_open && has_new_credits(hops) && plan->may_have_empty_steps)
        return false;
    struct hg_flow tree = {HG_TREE, op, simple, simple || is_open};
    *flow =
        (struct hg_flow){hg_has_root(op->kind) ? HG_CHAIN : HG_RING, op, simple, simple || is_open};
    if (op->algorithm == HG_ALGO_TREE)
        *flow = tree;
    if (op->algorithm || flow->shape == HG_CHAIN)
        return true;
    bool is_ring = hg_flow_fits(endpoints, flow),
         is_tree = op->kind == HG_ALL_REDUCE && hg_flow_fits(endpoints, &tree);
    if (is_ring && is_tree && !agree(endpoints, flow, &tree, hops))
        return false;
    *flow = is_tree ? tree : *flow;
    return is_ring || is_tree;
}

// A collective uses the same channels on every rank, so one that is not behind there has begun.
static void note_channel_traces(struct hg_endpoints *endpoints, int channel) {
    bool is_used = false;
    HG_EACH(endpoint, *endpoints)
        is_used |= hg_is_behind(endpoint, channel);
    HG_EACH(endpoint, *endpoints) {
        const struct hg_channel *own = endpoint->counters->channels[channel];
        endpoint->has_traces |= is_used && own && own->knows_behind && !own->is_behind;
    }
}

// These kernels split their threads, so only the end of the operation shows that a rank is done.
static void find_ranks_behind(const struct hg_endpoints *endpoints, hg_ranks *behind) {
    bool is_done = false, is_behind = false;
    HG_EACH(endpoint, *endpoints) {
        is_done |= !endpoint->waits.count;
        for (int channel = 0; channel < HG_MAX_CHANNELS; channel++)
            is_behind |= hg_is_behind(endpoint, channel);
    }
    HG_EACH(endpoint, *endpoints) {
        if (is_done && is_behind && endpoint->waits.count)
            *ADD(*behind) = endpoint->member->rank->number;
    }
}

// Those on which anything shows. Most of a communicator's are not the stuck algorithm's.
static hg_hops list_used_hops(const struct hg_endpoints *endpoints) {
    hg_hops used = {0};
    for (int channel = 0; channel < HG_MAX_CHANNELS; channel++) {
        HG_SCOPED hg_hops hops = hg_list_hops(endpoints, channel, false);
        HG_EACH(hop, hops) {
            if (!hg_is_idle(hop) || hg_has_new_credits(hop) || hg_has_lost_credits(hop))
                *ADD(used) = *hop;
        }
    }
    return used;
}

// A rank that has finished the operation may have begun the next on the same connections.
static bool was_used_by_operation(const struct hg_hop *hop) {
    if (!hop->receiver->waits.count)
        return hop->sender->waits.count && !hg_is_idle(hop);
    return hg_has_new_credits(hop) || hop->out->step != hop->in->step ||
           (!hg_is_idle(hop) && !hg_sender_may_be_ahead(hop));
}

void hg_inspect_collective_hops(struct hg_endpoints *endpoints, struct hg_peer_traffic *traffic) {
    const struct plan plan = find_plan(endpoints);
    HG_SCOPED hg_hops hops = list_used_hops(endpoints);
    bool has_moved = false;
    HG_EACH(hop, hops) {
        hg_note_traces(hop);
        has_moved |= was_used_by_operation(hop);
    }
    uint8_t algorithm = plan.op.algorithm;
    bool is_opaque = algorithm && algorithm != HG_ALGO_RING && algorithm != HG_ALGO_TREE;
    // NVLS uses none of these connections.
    bool may_be_nvls = !algorithm && !has_moved && !hg_has_root(plan.op.kind);
    for (int channel = 0; channel < HG_MAX_CHANNELS; channel++)
        note_channel_traces(endpoints, channel);
    if ((is_opaque || may_be_nvls) && !plan.is_mixed)
        find_ranks_behind(endpoints, &traffic->behind);
    if (is_opaque)
        return;
    struct hg_flow flow;
    // Only the whole communicator shows which algorithm fits.
    if (!plan.is_mixed && (algorithm || !endpoints->lacks_some) &&
        find_flow(endpoints, &plan, &hops, &flow)) {
        inspect_flow(endpoints, &flow, &hops, traffic);
    } else {
        HG_EACH(hop, hops)
            hg_compare_saved_steps(traffic, hop, plan.may_have_empty_steps);
    }
    if (may_be_nvls)
        traffic->owed.count = traffic->held.count = 0;
}
