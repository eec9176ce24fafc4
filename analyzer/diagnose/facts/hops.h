// What the parts of peer_traffic.h share: the members of one communicator, and the hops between
// them. A hop is a connection seen from both its ends.
#pragma once

#include "device_counters.h"
#include "peer_traffic.h"
#include "proxy_records.h"

struct hg_endpoint {
    const struct hg_member *member; // NULL if no wait needs it, or its counters are unknown
    const struct hg_counters *counters;
    hg_waits waits;       // empty if it has finished them. It may then be in a later operation.
    bool has_other_waits; // in the same kernel, for ranks that have not entered them
    bool has_traces;      // of a kernel that runs them
};

struct hg_endpoints {
    struct hg_facts *facts;
    struct hg_endpoint *items; // by place in the communicator
    size_t count;
    bool lacks_some; // that the waits need
    struct hg_open_senders open;
};

struct hg_hop {
    struct hg_endpoint *sender, *receiver;
    const struct hg_connection *out, *in; // at the sender, and at the receiver
    int channel;
};

// The hop that has this end. False if the other end is not known.
bool hg_find_hop(const struct hg_endpoints *endpoints, struct hg_endpoint *endpoint, int channel,
                 const struct hg_connection *end, struct hg_hop *hop);

typedef HG_ARRAY(struct hg_hop) hg_hops;
// Those of collectives, or of sends and receives, on one channel. The caller frees them.
hg_hops hg_list_hops(const struct hg_endpoints *endpoints, int channel, bool is_p2p);

static inline bool hg_is_by_proxy(const struct hg_hop *hop) {
    return hop->out->by_proxy || hop->in->by_proxy;
}

// What is seen to have been written at the receiver. A proxy's head is the surer sign, as some
// networks complete an LL receive before its data has come.
static inline uint64_t hg_delivered(const struct hg_hop *hop) {
    return hg_is_by_proxy(hop) ? hop->out->head : HG_MAX(hop->in->tail, hop->in->flagged);
}

// These two are for hops without a proxy.
static inline uint64_t hg_consumed(const struct hg_hop *hop) {
    return HG_MAX(hop->out->head, hop->in->step);
}

static inline uint64_t hg_arrived(const struct hg_hop *hop) {
    return HG_MAX(hg_delivered(hop), hg_consumed(hop));
}

// Whether both ends are at the same step with nothing between them. That is so before an
// operation and after it, and during it if the link is dead.
static inline bool hg_is_idle(const struct hg_hop *hop) {
    return hop->out->step == hop->in->step && hg_delivered(hop) <= hop->in->step;
}

// Whether the receiver has returned credits in the operation that it is in.
static inline bool hg_has_new_credits(const struct hg_hop *hop) {
    return !hg_is_by_proxy(hop) && hop->out->head > hop->in->step;
}

// Whether the sender was not told of all that the receiver had consumed when it last finished.
static inline bool hg_has_lost_credits(const struct hg_hop *hop) {
    return !hg_is_by_proxy(hop) && hop->in->step > hop->out->head;
}

// Whether it surely has work left on that channel. NCCL counts a channel's work as done when the
// first thread of its block is, so a kernel that splits its threads may be stuck and not behind.
bool hg_is_behind(const struct hg_endpoint *endpoint, int channel);
// Whether it is behind, or is in such a kernel.
bool hg_may_be_busy(const struct hg_endpoint *endpoint, int channel);
// Whether it is known to have nothing left to do there.
bool hg_has_done(const struct hg_endpoint *endpoint, int channel);
// Whether a step that had come would show. Flags are read only while an operation runs.
bool hg_shows_arrivals(const struct hg_hop *hop);
// Whether a whole step waits for the receiver, given that the sender has completed `sent`. Under LL
// and LL128 the latest may have only begun to come, and is then passed on as far as it has.
bool hg_has_step_waiting(const struct hg_hop *hop, uint64_t sent);
// Whether the sender is in mid-operation and has credit, so that it owes another step.
bool hg_has_broken_off(const struct hg_hop *hop);

// Marks the ends that the hop shows to have begun.
void hg_note_traces(const struct hg_hop *hop);
static inline bool hg_has_surely_started(const struct hg_endpoint *endpoint) {
    return endpoint->has_traces || !endpoint->waits.items[0]->op.start_presumed;
}

// Whether the sender may be waiting for the address of the receiver's registered buffer, which the
// receiver gives as it begins.
static inline bool hg_may_lack_address(const struct hg_hop *hop) {
    return !hg_is_by_proxy(hop) && hg_is_idle(hop) && hg_is_behind(hop->receiver, hop->channel) &&
           !hg_has_surely_started(hop->receiver);
}
// Adds the sender of these hops, and each receiver whose address it may lack, as one group. False
// if there is no such receiver.
bool hg_add_address_group(struct hg_peer_traffic *traffic, const struct hg_hop *outputs,
                          size_t count);

// Adds it to the list for its fault. `sent` is as the connection counts.
void hg_add_stalled_hop(struct hg_peer_traffic *traffic, const struct hg_hop *hop,
                        enum hg_hop_fault fault, uint64_t sent);
// Adds what the saved steps show, which holds whatever the operation is.
void hg_compare_saved_steps(struct hg_peer_traffic *traffic, const struct hg_hop *hop,
                            bool may_have_empty_steps);

// In collective_hops.c and p2p_hops.c.
void hg_inspect_collective_hops(struct hg_endpoints *endpoints, struct hg_peer_traffic *traffic);
void hg_inspect_p2p_hops(struct hg_endpoints *endpoints, struct hg_peer_traffic *traffic);
