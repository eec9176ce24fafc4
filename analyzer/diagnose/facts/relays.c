#include "relays.h"

#include "model/sequence_view.h"
#include "step_pattern.h"

// NCCL's own number, in bytes.
enum {
    CHUNK_ALIGNMENT = 16
};

typedef struct {
    struct hg_hop items[HG_TREE_ARITY];
    size_t count;
} ports;

// One rank's part on one channel. In a tree it has one for each direction, unless it is the root.
struct relay {
    struct hg_endpoint *endpoint;
    int channel;
    ports inputs, outputs;
    uint64_t taken; // steps of this operation that it is known to have consumed
};

struct search {
    struct hg_endpoints *endpoints;
    const struct hg_flow *flow;
    struct hg_peer_traffic *traffic;
    uint64_t slice, chunk;
    HG_ARRAY(struct relay) relays;
    struct hg_map senders, receivers; // the relay at each end of a connection
};

static bool find_hop(const struct hg_endpoints *endpoints, struct hg_endpoint *endpoint,
                     int channel, int peer, bool is_send, struct hg_hop *hop) {
    return hg_find_hop(
        endpoints, endpoint, channel,
        hg_find_connection(endpoint->counters->channels[channel], peer, false, is_send), hop);
}

static bool add_ports(const struct search *s, struct relay *relay, const int *peers, size_t count,
                      bool is_send) {
    ports *list = is_send ? &relay->outputs : &relay->inputs;
    for (size_t i = 0; i < count; i++)
        if (peers[i] >= 0 && !find_hop(s->endpoints, relay->endpoint, relay->channel, peers[i],
                                       is_send, &list->items[list->count++]))
            return false;
    return true;
}

static void add_relay(struct search *s, struct relay relay, const int *from, size_t inputs,
                      const int *to, size_t outputs) {
    if (add_ports(s, &relay, from, inputs, false) && add_ports(s, &relay, to, outputs, true))
        *ADD(s->relays) = relay;
}

static void add_relays(struct search *s, struct hg_endpoint *endpoint, int number) {
    const struct hg_channel *channel = endpoint->counters->channels[number];
    const struct relay relay = {endpoint, number};
    int place = endpoint->member->comm->rank, root = s->flow->op->peer;
    if (s->flow->shape == HG_TREE && channel->up < 0) {
        add_relay(s, relay, channel->down, HG_TREE_ARITY, channel->down, HG_TREE_ARITY);
    } else if (s->flow->shape == HG_TREE) {
        add_relay(s, relay, channel->down, HG_TREE_ARITY, &channel->up, 1);
        add_relay(s, relay, &channel->up, 1, channel->down, HG_TREE_ARITY);
    } else if (channel->prev >= 0 && channel->next >= 0) {
        bool is_chain = s->flow->shape == HG_CHAIN, from_root = s->flow->op->kind == HG_BROADCAST,
             is_first = is_chain && root == (from_root ? place : channel->prev),
             is_last = is_chain && root == (from_root ? channel->next : place);
        add_relay(s, relay, &channel->prev, !is_first, &channel->next, !is_last);
    }
}

// Where that end began the operation.
static uint64_t base_of(const struct search *s, const struct hg_connection *end) {
    return (end->step + s->chunk - 1) / s->chunk * s->chunk;
}

// The steps that it sends before it takes any.
static uint64_t lead_of(const struct search *s) {
    return s->flow->shape == HG_RING ? s->chunk : 0;
}

// Whether the chunk that ends at this step is the last of a round of the ring, and not passed on.
static bool ends_round(const struct search *s, uint64_t steps) {
    uint64_t chunks = (s->endpoints->count - 1) * (s->flow->op->kind == HG_ALL_REDUCE ? 2 : 1);
    return steps / s->chunk % HG_MAX(chunks, 1) == 0;
}

// The record of the transfer that runs at one end of a hop with a proxy, or NULL.
static const struct hg_proxy_op *find_transfer(const struct search *s, const struct hg_hop *hop,
                                               bool is_send, const struct hg_wait **wait) {
    const struct hg_endpoint *endpoint = is_send ? hop->sender : hop->receiver;
    HG_EACH(own, endpoint->waits) {
        struct hg_proxy_span pair =
            hg_transfers_with(s->endpoints->facts, endpoint->member->rank, (*own)->op.id,
                              (is_send ? hop->out : hop->in)->peer);
        HG_EACH(proxy, pair) {
            *wait = *own;
            if ((*proxy)->is_send == is_send && (*proxy)->channel == hop->channel &&
                (*proxy)->in_progress)
                return *proxy;
        }
    }
    return NULL;
}

static uint64_t taken_from(const struct search *s, const struct hg_hop *input) {
    if (!hg_is_by_proxy(input))
        return hg_elapsed(base_of(s, input->in), input->out->head);
    const struct hg_wait *wait;
    const struct hg_proxy_op *received = find_transfer(s, input, false, &wait);
    // A kernel may have run through empty steps into the next operation of its group.
    bool may_lag = hg_may_have_empty_steps(s->flow) && input->receiver->waits.count > 1;
    return received && !may_lag ? received->steps_at[HG_STAGE_DONE] * s->slice : 0;
}

// Its outputs show that too, where the credits for an input are lost. It writes a slice before it
// returns the credits.
static uint64_t count_taken(const struct search *s, const struct relay *relay) {
    uint64_t taken = 0;
    HG_EACH(input, relay->inputs)
        taken = HG_MAX(taken, taken_from(s, input));
    HG_EACH(output, relay->outputs) {
        if (relay->inputs.count)
            taken = HG_MAX(taken, hg_elapsed(base_of(s, output->out) + lead_of(s) + s->slice,
                                             hg_delivered(output)));
    }
    return taken;
}

// What it has sent even if its GPU has stopped since.
static uint64_t sent_by(const struct search *s, const struct relay *relay,
                        const struct hg_hop *output) {
    if (!relay || !relay->taken)
        return output->out->step;
    uint64_t whole = relay->taken / s->chunk * s->chunk;
    return base_of(s, output->out) + whole + (whole && ends_round(s, whole) ? 0 : lead_of(s));
}

static bool has_credit(const struct search *s, const struct relay *relay) {
    HG_EACH(output, relay->outputs) {
        uint64_t position =
            HG_MAX(base_of(s, output->out) + relay->taken + lead_of(s), hg_delivered(output));
        if (position + s->slice > output->out->head + HG_BUFFER_STEPS)
            return false;
    }
    return true;
}

// The next rank has run through a step that this one would have passed on, so that step is empty.
static bool is_overtaken(const struct search *s, const struct relay *relay) {
    const struct hg_hop *output = relay->outputs.items;
    return hg_may_have_empty_steps(s->flow) && !hg_is_by_proxy(output) &&
           !hg_is_by_proxy(relay->inputs.items) && !ends_round(s, relay->taken + 1) &&
           output->out->head > output->out->step + relay->taken + 1;
}

// Only the last round has empty steps, and only if little is left for it.
static bool fills_first_round(const struct search *s, const struct relay *relay) {
    const struct hg_op *op = s->flow->op;
    uint64_t size = s->endpoints->count, channels = op->channels ? op->channels : HG_MAX_CHANNELS;
    return relay->endpoint->waits.count == 1 &&
           hg_op_bytes(op) / channels >= CHUNK_ALIGNMENT * size * size;
}

// It has begun to pass on the latest step that has come, and later ones were sent. A GPU that had
// stopped there would have those waiting.
static bool is_cut_off_in_step(const struct search *s, const struct relay *relay) {
    const struct hg_hop *input = relay->inputs.items, *output = relay->outputs.items;
    bool may_pass_on =
        hg_is_by_proxy(output) || output->in->flagged == output->out->step + relay->taken + 2;
    return fills_first_round(s, relay) && input->in->flagged == hg_consumed(input) + 1 &&
           may_pass_on &&
           sent_by(s, hg_map_get(&s->senders, (uintptr_t)input->out), input) > input->in->flagged;
}

static bool has_data(const struct search *s, const struct hg_hop *input) {
    if (!hg_is_by_proxy(input)) {
        const struct relay *sender = hg_map_get(&s->senders, (uintptr_t)input->out);
        uint64_t sent = sent_by(s, sender, input);
        // A ring's first step needs no input, and so is not cut short by a fault further back.
        if (sender && !input->receiver->has_traces && lead_of(s))
            sent = HG_MAX(sent, input->out->step + 1);
        return hg_has_step_waiting(input, sent);
    }
    const struct hg_wait *wait;
    const struct hg_proxy_op *received = find_transfer(s, input, false, &wait);
    return received &&
           hg_has_data_for_gpu(s->endpoints->facts, &s->endpoints->open, wait, received);
}

bool hg_sender_may_be_ahead(const struct hg_hop *hop) {
    const struct hg_op *op = &hop->receiver->waits.items[0]->op;
    return !hop->sender->waits.count &&
           hg_view_sequence(hop->sender->member, op->kind, -1).sequence.issued > op->seq;
}

// The work counter does not wait for the threads that go down a tree. For those, and where the
// recorder could not tell, data of the operation on the channel does.
static bool is_at_work(const struct search *s, const struct relay *relay) {
    const struct hg_channel *channel = relay->endpoint->counters->channels[relay->channel];
    const struct hg_hop *first = relay->inputs.items;
    bool goes_down = s->flow->shape == HG_TREE && first->in->peer == channel->up;
    if (goes_down && !channel->is_behind &&
        (hg_has_new_credits(first) ||
         (hg_delivered(first) > first->in->step && !hg_sender_may_be_ahead(first))))
        return true;
    if (channel->knows_behind)
        return channel->is_behind;
    HG_EACH(input, relay->inputs) {
        if (input->sender->waits.count && hg_delivered(input) > input->in->step)
            return true;
    }
    return false;
}

static bool could_go_on(const struct search *s, const struct relay *relay) {
    if (!relay->inputs.count || !is_at_work(s, relay) || !has_credit(s, relay))
        return false;
    HG_EACH(input, relay->inputs) {
        if (!has_data(s, input))
            return is_overtaken(s, relay);
    }
    return true;
}

// A leaf that has sent everything looks like one of which nothing has come, but then some hop on
// the way to the root and back has moved, or the root has finished.
static bool is_tree_untouched_above(const struct search *s, const struct relay *leaf) {
    struct hg_endpoint *endpoint = leaf->endpoint;
    for (size_t depth = 0; depth < s->endpoints->count; depth++) {
        int up = endpoint->counters->channels[leaf->channel]->up;
        struct hg_hop to, from;
        if (!hg_is_behind(endpoint, leaf->channel) || up < 0)
            return hg_is_behind(endpoint, leaf->channel);
        if (!find_hop(s->endpoints, endpoint, leaf->channel, up, true, &to) ||
            !find_hop(s->endpoints, endpoint, leaf->channel, up, false, &from) ||
            !hg_is_idle(&to) || !hg_is_idle(&from))
            return false;
        endpoint = to.receiver;
    }
    return false;
}

// The first chunk always has data, and the rank after rank 0 sends it.
static bool first_step_has_data(const struct search *s, const struct relay *relay) {
    return !hg_may_have_empty_steps(s->flow) || relay->inputs.items->in->peer == 0 ||
           fills_first_round(s, relay);
}

// Whether it needs nothing for its next step, and that has not come.
static bool owes_step(const struct search *s, const struct relay *relay, const struct hg_hop *hop) {
    if (!hg_is_behind(relay->endpoint, relay->channel))
        return false;
    if (s->flow->shape == HG_RING)
        return base_of(s, hop->out) + relay->taken / s->chunk * s->chunk + s->chunk >
                   HG_MAX(hg_arrived(hop), base_of(s, hop->in)) &&
               hg_arrived(hop) + s->slice <= hop->out->head + HG_BUFFER_STEPS;
    if (relay->inputs.count)
        return false;
    return hg_has_broken_off(hop) ||
           (hg_is_idle(hop) && (s->flow->shape != HG_TREE || is_tree_untouched_above(s, relay)));
}

static bool is_silent(const struct search *s, const struct relay *relay) {
    const struct hg_hop *hop = relay->outputs.items;
    if (!relay->outputs.count || relay->endpoint->has_traces)
        return false;
    if (!hg_is_by_proxy(hop))
        return hg_shows_arrivals(hop) && owes_step(s, relay, hop) && first_step_has_data(s, relay);
    const struct hg_wait *wait;
    const struct hg_proxy_op *sent = find_transfer(s, hop, true, &wait);
    return (lead_of(s) || !relay->inputs.count) && sent && hg_has_room_for_gpu(sent);
}

// Whether it may have done nothing for want of a receiver's address. In a ring the next rank sends
// first, so its silence shows that it is the one that has not begun.
static bool may_await_address(const struct search *s, const struct relay *relay) {
    const struct hg_hop *output = relay->outputs.items;
    if (!s->flow->may_be_simple || relay->taken)
        return false;
    const struct relay *next = s->flow->shape == HG_RING && hg_may_lack_address(output)
                                   ? hg_map_get(&s->receivers, (uintptr_t)output->in)
                                   : NULL;
    return (next && is_silent(s, next)) ||
           hg_add_address_group(s->traffic, output, relay->outputs.count);
}

// Behind a proxy it does not show whether the next rank has run through empty steps, and so
// whether the receiver is starved or has stopped.
static bool may_be_empty(const struct search *s, const struct hg_hop *hop) {
    const struct relay *receiver = hg_map_get(&s->receivers, (uintptr_t)hop->in);
    return hg_may_have_empty_steps(s->flow) && hg_is_by_proxy(receiver->outputs.items) &&
           !fills_first_round(s, receiver);
}

// Whether the receiver would have taken the next step, had it been sent and empty.
static bool is_starved(const struct search *s, const struct hg_hop *hop) {
    if (!hg_shows_arrivals(hop) || !hg_may_have_empty_steps(s->flow))
        return hg_shows_arrivals(hop);
    const struct relay *receiver = hg_map_get(&s->receivers, (uintptr_t)hop->in);
    // A GPU that has stopped among empty steps shows only in both of its links together.
    if (!receiver || (s->endpoints->lacks_some && !fills_first_round(s, receiver)))
        return false;
    return has_credit(s, receiver) &&
           (!could_go_on(s, receiver) || is_cut_off_in_step(s, receiver)) &&
           (hg_has_surely_started(hop->receiver) || !is_silent(s, receiver));
}

static void inspect_outputs(const struct search *s, const struct relay *relay, bool has_stopped) {
    HG_EACH(hop, relay->outputs) {
        uint64_t sent = sent_by(s, relay, hop);
        if (!is_starved(s, hop))
            continue;
        if (sent > hg_arrived(hop))
            hg_add_stalled_hop(s->traffic, hop, may_be_empty(s, hop) ? HG_DATA_OWED : HG_DATA_LOST,
                               sent);
        else if (!has_stopped && owes_step(s, relay, hop) &&
                 hg_has_surely_started(relay->endpoint) && !may_await_address(s, relay))
            hg_add_stalled_hop(s->traffic, hop, HG_DATA_OWED, hg_arrived(hop) + 1);
    }
}

static void inspect_relay(const struct search *s, const struct relay *relay) {
    bool has_stopped = could_go_on(s, relay);
    HG_EACH(hop, relay->inputs) {
        if (!hg_is_by_proxy(hop) && relay->taken > taken_from(s, hop) + s->slice)
            hg_add_stalled_hop(s->traffic, hop, HG_CREDIT_LOST, base_of(s, hop->in) + relay->taken);
    }
    bool silent = is_silent(s, relay);
    if ((has_stopped || silent) && may_await_address(s, relay))
        return;
    if (has_stopped)
        hg_add_stalled_hop(s->traffic, relay->inputs.items, HG_DATA_HELD, 0);
    if (silent)
        *ADD(s->traffic->silent) = relay->endpoint->member->rank->number;
    inspect_outputs(s, relay, has_stopped);
}

// A sender that has finished has no relay here.
static void inspect_finished_sender(const struct search *s, const struct hg_hop *input) {
    if (hg_may_have_empty_steps(s->flow) && !input->sender->waits.count && is_starved(s, input))
        hg_compare_saved_steps(s->traffic, input, false);
}

// Channels are independent, and a large job has a million relays on all of them together.
static void find_relays(struct search *s, int channel) {
    bool has_chunks = s->flow->shape == HG_RING && s->flow->is_simple;
    s->slice = has_chunks ? HG_RING_SLICE_STEPS : 1;
    s->chunk = has_chunks ? HG_RING_CHUNK_STEPS : 1;
    HG_EACH(endpoint, *s->endpoints) {
        if (endpoint->waits.count && endpoint->counters->channels[channel])
            add_relays(s, endpoint, channel);
    }
    HG_EACH(relay, s->relays) {
        relay->taken = count_taken(s, relay);
        HG_EACH(hop, relay->inputs)
            hg_map_put(&s->receivers, (uintptr_t)hop->in, relay);
        HG_EACH(hop, relay->outputs)
            hg_map_put(&s->senders, (uintptr_t)hop->out, relay);
    }
}

static void free_search(struct search *s) {
    free(s->relays.items);
    hg_map_free(&s->senders);
    hg_map_free(&s->receivers);
}

static bool fits_on(struct hg_endpoints *endpoints, const struct hg_flow *flow, int channel) {
    HG_SCOPED hg_hops hops = hg_list_hops(endpoints, channel, false);
    struct search s = {endpoints, flow};
    find_relays(&s, channel);
    bool fits = true;
    HG_EACH(hop, hops) {
        // Only a ring returns credits without data: for empty steps, or to round up to a chunk.
        fits &= flow->shape == HG_RING || !hop->receiver->waits.count || !hg_is_idle(hop) ||
                !hg_has_new_credits(hop);
        if (!hop->sender->waits.count || hg_is_idle(hop))
            continue;
        const struct relay *relay = hg_map_get(&s.senders, (uintptr_t)hop->out);
        fits &= relay != NULL;
        if (!relay || flow->shape == HG_RING || hg_delivered(hop) <= hop->out->step)
            continue;
        HG_EACH(input, relay->inputs)
            fits &= hg_is_by_proxy(input) || !hg_is_idle(input);
    }
    free_search(&s);
    return fits;
}

bool hg_flow_fits(struct hg_endpoints *endpoints, const struct hg_flow *flow) {
    for (int channel = 0; channel < HG_MAX_CHANNELS; channel++)
        if (!fits_on(endpoints, flow, channel))
            return false;
    return true;
}

void hg_inspect_relays(struct hg_endpoints *endpoints, const struct hg_flow *flow,
                       struct hg_peer_traffic *traffic) {
    for (int channel = 0; channel < HG_MAX_CHANNELS; channel++) {
        struct search s = {endpoints, flow, traffic};
        find_relays(&s, channel);
        HG_EACH(relay, s.relays) {
            inspect_relay(&s, relay);
            HG_EACH(input, relay->inputs)
                inspect_finished_sender(&s, input);
        }
        free_search(&s);
    }
}
