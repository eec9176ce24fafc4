// Finds where data has stopped between GPUs that reach each other's memory, by comparing NCCL's
// counters at both ends of each connection. docs/reference/peer-links.md has the method.
#pragma once

#include "facts.h"

// A link on one channel. Steps are counted from the start of the operation.
struct hg_stalled_hop {
    enum hg_hop_fault {
        HG_DATA_LOST,   // the sender has sent what has not come
        HG_CREDIT_LOST, // the receiver has consumed what the sender was not told of
        HG_DATA_OWED,   // the sender would have sent it, unless its GPU has stopped
        HG_PAIR_IDLE,   // the same, but it may instead be the opposite direction that is dead
        HG_DATA_HELD,   // it has come, and the receiver does not take it though it could
    } fault;
    const struct hg_rank *sender, *receiver;
    int channel;
    uint64_t through, sent;
};

typedef HG_ARRAY(struct hg_stalled_hop) hg_stalled_hops;

struct hg_peer_traffic {
    hg_stalled_hops lost; // data or credits
    hg_stalled_hops owed; // by senders that have surely started
    hg_stalled_hops held;
    hg_ranks begun;   // whose kernels have left a trace
    hg_ranks silent;  // which need nothing in order to send, and have left none
    hg_ranks awaited; // for which the data of a send waits, perhaps for a later batch
    // With registered buffers a sender first waits for its receivers' addresses. Each rank that may
    // be waiting so makes a group with those receivers, of which one has not begun.
    hg_ranks in_any_group, in_every_group;
    // Under an algorithm whose connections are unknown: still in an operation that others have
    // done.
    hg_ranks behind;
    bool was_read; // every member's counters are there, are current and fit together
    bool moving;
    hg_ranks unread;
    const char *why_unread; // on the first of those
};

// `waits` are active, on one communicator, and all that they need have entered or finished them, or
// left no evidence. Unless all of those have counters, only what is `lost` is found.
struct hg_peer_traffic hg_inspect_peer_traffic(struct hg_facts *facts, const hg_waits *waits);
void hg_peer_traffic_free(struct hg_peer_traffic *traffic);
