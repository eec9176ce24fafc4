// Sends and receives, alone or in a group. A pair that has finished looks like one whose link is
// dead, so this goes by which ranks have not finished, and for whom they can be waiting.
#include "hops.h"
#include "model/sequence_view.h"
#include "progress.h"
#include "step_pattern.h"

// NCCL's own numbers.
enum {
    ROUNDS_IN_BATCH = 8,     // these run side by side, and a channel's batches in turn
    MOST_LL_BYTES = 16 << 10 // a send of no more uses LL, and so no registered buffer
};

// What the hops of one channel, or of all, say of a rank that may be busy there.
struct channel_state {
    const struct hg_hop *held;   // an input whose data it does not take
    const struct hg_hop *broken; // one whose data has broken off
    const struct hg_hop *idle;   // to or from another rank that may be busy
    bool has_other_peers;        // with such hops, beyond that one's
    bool is_excused;             // it waits for a rank that takes no data, or for the network
    bool has_data;               // waiting, if only for a later operation
    size_t hops;
};

// For several batches: the channels on which a rank may be the first that is held up.
struct lead {
    size_t channels;
    struct hg_hop held; // on one of them, or zero
};

struct search {
    struct hg_endpoints *endpoints;
    struct hg_peer_traffic *traffic;
    hg_hops hops; // that the waits use
    struct hg_map ops;
    bool has_one_batch;
    struct lead *leads; // by place
    size_t stalled_channels;
};

static size_t place_of(const struct search *s, const struct hg_endpoint *endpoint) {
    return (size_t)(endpoint - s->endpoints->items);
}

static uint64_t key_of(size_t place, int peer, bool is_send) {
    return hg_pair_key(place, (uint64_t)peer * 2 + is_send);
}

static void index_ops(struct search *s) {
    s->has_one_batch = s->endpoints->count <= ROUNDS_IN_BATCH;
    HG_EACH(endpoint, *s->endpoints) {
        HG_EACH(wait, endpoint->waits) {
            const struct hg_op *op = &(*wait)->op;
            uint64_t key = key_of(place_of(s, endpoint), op->peer, op->kind == HG_SEND);
            bool repeats =
                hg_is_p2p(op->kind) ? hg_map_get(&s->ops, key) != NULL : endpoint->waits.count > 1;
            s->has_one_batch &= !repeats;
            if (hg_is_p2p(op->kind) && (!repeats || !op->count))
                hg_map_put(&s->ops, key, *wait);
        }
    }
}

// The wait that uses that end, or NULL.
static const struct hg_wait *wait_at(const struct search *s, const struct hg_endpoint *endpoint,
                                     const struct hg_connection *end) {
    const struct hg_wait *wait =
        hg_map_get(&s->ops, key_of(place_of(s, endpoint), end->peer, end->is_send));
    if (wait || !endpoint->waits.count)
        return wait;
    const struct hg_op *op = &endpoint->waits.items[0]->op;
    int own = endpoint->member->comm->rank, from = end->is_send ? own : end->peer,
        to = end->is_send ? end->peer : own;
    bool uses = op->kind == HG_ALL_TO_ALL || (op->kind == HG_GATHER && to == op->peer) ||
                (op->kind == HG_SCATTER && from == op->peer);
    return uses ? endpoint->waits.items[0] : NULL;
}

// A sender that has finished may have gone on to later sends, whose data rightly waits.
static bool may_be_ahead(const struct search *s, const struct hg_hop *hop) {
    const struct hg_wait *receive = wait_at(s, hop->receiver, hop->in);
    if (wait_at(s, hop->sender, hop->out))
        return false;
    const struct hg_member *sender = hop->sender->member;
    bool is_p2p = hg_is_p2p(receive->op.kind);
    return hg_view_sequence(sender, is_p2p ? HG_SEND : receive->op.kind, hop->out->peer)
               .sequence.issued > receive->op.seq;
}

// A send of no bytes takes a step and writes nothing, so each that may have been made is allowed
// for.
static uint64_t count_empty_sends(const struct search *s, const struct hg_hop *hop) {
    const struct hg_wait *receive = wait_at(s, hop->receiver, hop->in);
    if (!hg_is_p2p(receive->op.kind))
        return 0;
    if (!may_be_ahead(s, hop))
        return receive->op.count ? 0 : HG_BUFFER_STEPS;
    struct hg_evidence *evidence = hop->sender->member->rank->evidence;
    enum hg_depth earlier = evidence->depth;
    struct hg_sequence_view view = hg_view_sequence(hop->sender->member, HG_SEND, hop->out->peer);
    uint64_t empty = !receive->op.count;
    for (uint64_t i = 1; i < HG_BUFFER_STEPS && receive->op.seq + i <= view.sequence.issued; i++) {
        const struct hg_op *op = hg_view_op(&view, receive->op.seq + i);
        empty += !op || !op->count;
    }
    hg_view_free(&view);
    hg_job_forget(s->endpoints->facts->job, evidence, earlier);
    return empty;
}

static void find_hops(struct search *s, int channel) {
    HG_SCOPED hg_hops all = hg_list_hops(s->endpoints, channel, true);
    HG_EACH(hop, all) {
        bool receives = wait_at(s, hop->receiver, hop->in),
             sends = wait_at(s, hop->sender, hop->out);
        if (!receives && !sends)
            continue;
        *ADD(s->hops) = *hop;
        hg_note_traces(hop);
        bool is_short = receives && !hg_is_by_proxy(hop) && hop->out->step > hg_arrived(hop);
        hg_compare_saved_steps(s->traffic, hop,
                               !is_short ||
                                   hop->out->step <= hg_arrived(hop) + count_empty_sends(s, hop));
    }
}

// A pair with nothing on its way, and with one end done on all its channels, has finished. So the
// other end has run too.
static void note_finished_pairs(const struct search *s) {
    HG_SCOPED struct hg_map open = {0};
    HG_EACH(hop, s->hops) {
        size_t sender = place_of(s, hop->sender);
        if (!hg_is_idle(hop) || !hg_has_done(hop->sender, hop->channel))
            hg_map_put(&open, key_of(sender, hop->out->peer, true), hop);
        if (!hg_is_idle(hop) || !hg_has_done(hop->receiver, hop->channel))
            hg_map_put(&open, key_of(sender, hop->out->peer, false), hop);
    }
    HG_EACH(hop, s->hops) {
        const struct hg_wait *send = wait_at(s, hop->sender, hop->out),
                             *receive = wait_at(s, hop->receiver, hop->in);
        size_t sender = place_of(s, hop->sender);
        if (receive && receive->op.count &&
            !hg_map_get(&open, key_of(sender, hop->out->peer, true)))
            hop->receiver->has_traces = true;
        if (send && send->op.count && !hg_map_get(&open, key_of(sender, hop->out->peer, false)))
            hop->sender->has_traces = true;
    }
}

// A kernel that has not begun is behind on every channel that it uses.
static bool is_behind_nowhere(const struct hg_endpoint *endpoint) {
    bool is_known = false;
    for (int channel = 0; endpoint->waits.count && channel < HG_MAX_CHANNELS; channel++) {
        const struct hg_channel *own = endpoint->counters->channels[channel];
        if (own && (own->is_behind || !own->knows_behind))
            return false;
        is_known |= own != NULL;
    }
    return is_known;
}

// Whether it may be waiting, on that channel, for something that no hop here shows.
static bool may_wait_elsewhere(const struct search *s, const struct hg_endpoint *endpoint,
                               int channel) {
    const struct hg_facts *facts = s->endpoints->facts;
    const struct hg_rank *rank = endpoint->member->rank;
    if (endpoint->has_other_waits)
        return true;
    struct hg_proxy_span open = hg_transfers_of(facts, rank, 1, UINT64_MAX);
    HG_EACH(proxy, open) {
        if ((*proxy)->channel == channel && (*proxy)->comm == endpoint->member->comm->number)
            return true;
    }
    if (hg_process_of(rank)->records_proxy && !hg_process_of(rank)->dropped_proxy)
        return false;
    HG_EACH(end, endpoint->counters->channels[channel]->connections) {
        if (end->is_p2p && end->by_proxy && wait_at(s, endpoint, end))
            return true;
    }
    return false;
}

static struct hg_endpoint *other_end(const struct hg_hop *hop, const struct hg_endpoint *endpoint) {
    return hop->sender == endpoint ? hop->receiver : hop->sender;
}

static void note_idle(struct channel_state *state, const struct hg_hop *hop,
                      const struct hg_endpoint *endpoint) {
    if (state->idle)
        state->has_other_peers |= other_end(state->idle, endpoint) != other_end(hop, endpoint);
    state->idle = hop;
}

static bool joins_waiters(const struct search *s, const struct hg_hop *hop) {
    return !hg_is_by_proxy(hop) && hg_is_idle(hop) && hg_may_be_busy(hop->sender, hop->channel) &&
           hg_may_be_busy(hop->receiver, hop->channel) && wait_at(s, hop->sender, hop->out) &&
           wait_at(s, hop->receiver, hop->in) && wait_at(s, hop->sender, hop->out)->op.count;
}

static void note_hop(const struct search *s, const struct hg_hop *hop,
                     struct channel_state *states) {
    struct channel_state *sender = &states[place_of(s, hop->sender)],
                         *receiver = &states[place_of(s, hop->receiver)];
    bool receives = wait_at(s, hop->receiver, hop->in);
    sender->hops += wait_at(s, hop->sender, hop->out) != NULL;
    receiver->hops += receives;
    if (hg_is_by_proxy(hop) || !receives || !hg_may_be_busy(hop->receiver, hop->channel))
        return;
    if (joins_waiters(s, hop)) {
        note_idle(sender, hop, hop->sender);
        note_idle(receiver, hop, hop->receiver);
    } else if (hg_has_step_waiting(hop, hop->out->step)) {
        sender->is_excused = receiver->has_data = true;
        if (!may_be_ahead(s, hop) ||
            (hop->receiver->waits.count == 1 && hop->receiver->waits.items[0]->op.kind == HG_RECV))
            receiver->held = hop;
    } else if (hg_has_broken_off(hop)) {
        sender->is_excused = receiver->is_excused = true;
        receiver->broken = hop;
    }
}

static void blame_pair(const struct search *s, const hg_hops *hops, const struct hg_endpoint *one,
                       const struct hg_endpoint *other) {
    HG_SCOPED hg_hops between = {0};
    HG_EACH(hop, *hops) {
        if ((hop->sender == one || hop->receiver == one) && other_end(hop, one) == other &&
            joins_waiters(s, hop))
            *ADD(between) = *hop;
    }
    bool goes_both_ways = false;
    HG_EACH(hop, between)
        goes_both_ways |= hop->sender != between.items->sender;
    HG_EACH(hop, between) {
        if (hg_op_bytes(&wait_at(s, hop->sender, hop->out)->op) > MOST_LL_BYTES &&
            hg_add_address_group(s->traffic, hop, 1))
            continue;
        if (hg_has_surely_started(hop->sender))
            hg_add_stalled_hop(s->traffic, hop, goes_both_ways ? HG_PAIR_IDLE : HG_DATA_OWED,
                               hop->out->step + 1);
        if (!hop->sender->has_traces)
            *ADD(s->traffic->silent) = hop->sender->member->rank->number;
    }
}

static hg_hops hops_on(const struct search *s, int channel) {
    hg_hops hops = {0};
    HG_EACH(hop, s->hops) {
        if (hop->channel == channel)
            *ADD(hops) = *hop;
    }
    return hops;
}

static bool has_one_peer_left(const struct channel_state *state) {
    return state->idle && !state->has_other_peers && !state->is_excused;
}

static void inspect_channel(struct search *s, int channel) {
    HG_SCOPED hg_hops hops = hops_on(s, channel);
    struct channel_state *states = NEW(struct channel_state, s->endpoints->count);
    HG_EACH(hop, hops)
        note_hop(s, hop, states);
    bool is_stalled = false, is_known = true;
    HG_EACH(endpoint, *s->endpoints) {
        if (!hg_may_be_busy(endpoint, channel))
            continue;
        const struct channel_state *own = &states[place_of(s, endpoint)];
        // All threads meet between batches, so a rank that is not behind is in its last.
        bool is_behind = hg_is_behind(endpoint, channel),
             waits_elsewhere = may_wait_elsewhere(s, endpoint, channel),
             runs_all = s->has_one_batch || !is_behind || (own->hops == 1 && !waits_elsewhere);
        is_stalled |= is_behind;
        is_known &= !waits_elsewhere;
        if (is_behind && own->has_data)
            *ADD(s->traffic->awaited) = endpoint->member->rank->number;
        if (own->broken)
            hg_add_stalled_hop(s->traffic, own->broken, HG_DATA_OWED, hg_arrived(own->broken) + 1);
        if (own->held && (runs_all || own->held->out->head > own->held->in->step)) {
            hg_add_stalled_hop(s->traffic, own->held, HG_DATA_HELD, 0);
        } else if (is_behind && has_one_peer_left(own) && !waits_elsewhere) {
            const struct hg_endpoint *peer = other_end(own->idle, endpoint);
            const struct channel_state *theirs = &states[place_of(s, peer)];
            if (!theirs->held && runs_all && (s->has_one_batch || theirs->hops == 1))
                blame_pair(s, &hops, endpoint, peer);
        }
    }
    s->stalled_channels += is_stalled && is_known;
    for (size_t place = 0; is_stalled && is_known && place < s->endpoints->count; place++) {
        if (!hg_may_be_busy(&s->endpoints->items[place], channel) || states[place].is_excused)
            continue;
        s->leads[place].channels++;
        if (states[place].held)
            s->leads[place].held = *states[place].held;
    }
    free(states);
}

static bool may_wait_elsewhere_at_all(const struct search *s, const struct hg_endpoint *endpoint) {
    for (int channel = 0; channel < HG_MAX_CHANNELS; channel++)
        if (hg_may_be_busy(endpoint, channel) && may_wait_elsewhere(s, endpoint, channel))
            return true;
    return false;
}

// No channel need be behind for a pair that is stuck. A rank that has not finished still waits for
// some peer, and it may have only one that has not finished either.
static void inspect_ranks(const struct search *s) {
    struct channel_state *states = NEW(struct channel_state, s->endpoints->count);
    HG_EACH(hop, s->hops)
        note_hop(s, hop, states);
    HG_EACH(endpoint, *s->endpoints) {
        const struct channel_state *own = &states[place_of(s, endpoint)];
        if (!has_one_peer_left(own) || own->held || may_wait_elsewhere_at_all(s, endpoint))
            continue;
        const struct hg_endpoint *peer = other_end(own->idle, endpoint);
        const struct channel_state *theirs = &states[place_of(s, peer)];
        bool is_mutual = has_one_peer_left(theirs) && !may_wait_elsewhere_at_all(s, peer);
        if (!theirs->held && (s->has_one_batch || is_mutual))
            blame_pair(s, &s->hops, endpoint, peer);
    }
    free(states);
}

// Ranks whose data waits are in later batches than those that it waits for. Of the rest, only the
// ends of a dead link, or a rank that has stopped, may be busy on every channel that has stalled.
static void inspect_batches(const struct search *s) {
    HG_SCOPED HG_ARRAY(struct hg_endpoint *) first = {0}, holders = {0};
    HG_EACH(endpoint, *s->endpoints) {
        const struct lead *lead = &s->leads[place_of(s, endpoint)];
        if (lead->channels == s->stalled_channels)
            *ADD(first) = endpoint;
        if (lead->channels == s->stalled_channels && lead->held.in)
            *ADD(holders) = endpoint;
    }
    if (holders.count == 1 && first.count <= 2)
        hg_add_stalled_hop(s->traffic, &s->leads[place_of(s, holders.items[0])].held, HG_DATA_HELD,
                           0);
    // A rank that only waits for a later batch of theirs holds no data.
    const __typeof__(first) *pair = holders.count ? &holders : &first;
    if (pair->count != 2 || !hg_has_surely_started(pair->items[0]) ||
        !hg_has_surely_started(pair->items[1]))
        return;
    for (int channel = 0; channel < HG_MAX_CHANNELS; channel++) {
        HG_SCOPED hg_hops hops = hops_on(s, channel);
        blame_pair(s, &hops, pair->items[0], pair->items[1]);
    }
}

static bool has_found(const struct hg_peer_traffic *traffic) {
    return traffic->lost.count || traffic->held.count || traffic->owed.count;
}

void hg_inspect_p2p_hops(struct hg_endpoints *endpoints, struct hg_peer_traffic *traffic) {
    struct search s = {endpoints, traffic, .leads = NEW(struct lead, endpoints->count)};
    index_ops(&s);
    for (int channel = 0; channel < HG_MAX_CHANNELS; channel++)
        find_hops(&s, channel);
    note_finished_pairs(&s);
    HG_EACH(endpoint, *endpoints)
        endpoint->has_traces |= is_behind_nowhere(endpoint);
    for (int channel = 0; channel < HG_MAX_CHANNELS; channel++)
        inspect_channel(&s, channel);
    if (!has_found(traffic) && !traffic->silent.count && !traffic->in_any_group.count)
        inspect_ranks(&s);
    if (!s.has_one_batch && s.stalled_channels && !has_found(traffic))
        inspect_batches(&s);
    free(s.hops.items);
    free(s.leads);
    hg_map_free(&s.ops);
}
