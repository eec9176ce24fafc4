#include "hops.h"

bool hg_find_hop(const struct hg_endpoints *endpoints, struct hg_endpoint *endpoint, int channel,
                 const struct hg_connection *end, struct hg_hop *hop) {
    struct hg_endpoint *peer = end ? &endpoints->items[end->peer] : NULL;
    if (!peer || !peer->member || peer == endpoint)
        return false;
    const struct hg_connection *other =
        hg_find_connection(peer->counters->channels[channel], (int)(endpoint - endpoints->items),
                           end->is_p2p, !end->is_send);
    *hop = end->is_send ? (struct hg_hop){endpoint, peer, end, other, channel}
                        : (struct hg_hop){peer, endpoint, other, end, channel};
    return other;
}

hg_hops hg_list_hops(const struct hg_endpoints *endpoints, int channel, bool is_p2p) {
    hg_hops hops = {0};
    HG_EACH(endpoint, *endpoints) {
        if (!endpoint->member || !endpoint->counters->channels[channel])
            continue;
        HG_EACH(end, endpoint->counters->channels[channel]->connections) {
            struct hg_hop hop;
            if (end->is_send && end->is_p2p == is_p2p &&
                hg_find_hop(endpoints, endpoint, channel, end, &hop))
                *ADD(hops) = hop;
        }
    }
    return hops;
}

bool hg_is_behind(const struct hg_endpoint *endpoint, int channel) {
    const struct hg_channel *own =
        endpoint->waits.count ? endpoint->counters->channels[channel] : NULL;
    return own && own->is_behind;
}

// Only in a ring, a chain, or a lone send or receive do all threads finish together.
static bool may_split_threads(const struct hg_endpoint *endpoint) {
    const struct hg_op *op = &endpoint->waits.items[0]->op;
    if (endpoint->waits.count > 1 || endpoint->has_other_waits)
        return true;
    if (hg_runs_as_p2p(op->kind))
        return !hg_is_p2p(op->kind);
    return !hg_has_root(op->kind) && op->algorithm != HG_ALGO_RING;
}

bool hg_may_be_busy(const struct hg_endpoint *endpoint, int channel) {
    const struct hg_channel *own =
        endpoint->waits.count ? endpoint->counters->channels[channel] : NULL;
    return own && own->knows_behind && (own->is_behind || may_split_threads(endpoint));
}

bool hg_has_done(const struct hg_endpoint *endpoint, int channel) {
    const struct hg_channel *own = endpoint->counters->channels[channel];
    return !endpoint->waits.count ||
           (own && own->knows_behind && !hg_may_be_busy(endpoint, channel));
}

bool hg_shows_arrivals(const struct hg_hop *hop) {
    const struct hg_endpoint *receiver = hop->receiver;
    if (hg_is_by_proxy(hop) || !receiver->waits.count)
        return false;
    const struct hg_channel *channel = receiver->counters->channels[hop->channel];
    if (channel->knows_behind)
        return hg_may_be_busy(receiver, hop->channel);
    return !hop->in->is_p2p && hop->sender->waits.count && receiver->waits.count == 1 &&
           receiver->waits.items[0]->op.protocol == HG_PROTO_SIMPLE;
}

bool hg_has_step_waiting(const struct hg_hop *hop, uint64_t sent) {
    uint64_t consumed = hg_consumed(hop), flagged = hop->in->flagged;
    bool is_whole = flagged > consumed + 1 || sent >= flagged;
    return hop->in->tail > consumed || (flagged > consumed && is_whole);
}

bool hg_has_broken_off(const struct hg_hop *hop) {
    return hg_may_be_busy(hop->sender, hop->channel) && hg_delivered(hop) > hop->out->step &&
           hg_arrived(hop) < hop->out->head + HG_BUFFER_STEPS;
}

void hg_note_traces(const struct hg_hop *hop) {
    const struct hg_connection *out = hop->out, *in = hop->in;
    // A proxy gives the credits of a send before its kernel runs, but none beyond its start.
    hop->sender->has_traces |= hg_delivered(hop) > out->step || out->step > in->step;
    hop->receiver->has_traces |= in->step > out->step || hg_has_new_credits(hop);
}

void hg_add_stalled_hop(struct hg_peer_traffic *traffic, const struct hg_hop *hop,
                        enum hg_hop_fault fault, uint64_t sent) {
    hg_stalled_hops *list = fault == HG_DATA_HELD                            ? &traffic->held
                            : fault == HG_DATA_OWED || fault == HG_PAIR_IDLE ? &traffic->owed
                                                                             : &traffic->lost;
    uint64_t base = HG_MIN(hop->out->step, hop->in->step),
             through = fault == HG_DATA_HELD     ? hg_consumed(hop)
                       : fault == HG_CREDIT_LOST ? hop->out->head
                                                 : hg_arrived(hop);
    *ADD(*list) = (struct hg_stalled_hop){
        fault,        hop->sender->member->rank, hop->receiver->member->rank,
        hop->channel, hg_elapsed(base, through), hg_elapsed(base, sent)};
}

bool hg_add_address_group(struct hg_peer_traffic *traffic, const struct hg_hop *outputs,
                          size_t count) {
    HG_SCOPED hg_ranks group = {0};
    for (size_t i = 0; i < count; i++)
        if (hg_may_lack_address(&outputs[i]))
            *ADD(group) = outputs[i].receiver->member->rank->number;
    if (!group.count)
        return false;
    *ADD(group) = outputs->sender->member->rank->number;
    hg_ranks_sort_unique(&group);
    hg_ranks *common = &traffic->in_every_group;
    if (!traffic->in_any_group.count)
        hg_ranks_merge(common, &group);
    size_t kept = 0;
    HG_EACH(rank, *common) {
        if (hg_ranks_have(&group, *rank))
            common->items[kept++] = *rank;
    }
    common->count = kept;
    HG_EACH(rank, group)
        *ADD(traffic->in_any_group) = *rank;
    return true;
}

void hg_compare_saved_steps(struct hg_peer_traffic *traffic, const struct hg_hop *hop,
                            bool may_have_empty_steps) {
    if (hg_is_by_proxy(hop))
        return;
    if (!may_have_empty_steps && hg_shows_arrivals(hop) && hop->out->step > hg_arrived(hop))
        hg_add_stalled_hop(traffic, hop, HG_DATA_LOST, hop->out->step);
    else if (hg_may_be_busy(hop->sender, hop->channel) && hg_has_lost_credits(hop))
        hg_add_stalled_hop(traffic, hop, HG_CREDIT_LOST, hop->in->step);
}
