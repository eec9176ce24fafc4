// Gives operations sequence numbers that agree between ranks, where the evidence has none that do.
#pragma once

#include "foreign.h"

typedef HG_ARRAY(struct hg_op *) hg_op_list;

// One process's part in one communicator.
struct hg_party {
    struct hg_evidence *evidence;
    struct hg_comm *comm;
    hg_op_list collectives, p2p; // by id
    const struct hg_op *front;   // its first unfinished collective, for a reader that sets it
    bool has_whole_history;
};

typedef HG_ARRAY(struct hg_party) hg_parties;
typedef HG_ARRAY(hg_parties) hg_gatherings;

// The parties of each communicator. They point into the evidence, whose arrays must not grow.
hg_gatherings hg_gather_parties(const hg_evidence_list *processes);
void hg_gatherings_free(hg_gatherings *gatherings);

// These count from the start where every party's history is whole, and otherwise from each party's
// first unfinished operation. What they cannot place gets the number 0.
void hg_number_collectives(const hg_parties *parties);
void hg_number_pairs(const hg_gatherings *gatherings);

// The place of the first one, or the count if there is none.
size_t hg_first_unfinished(const hg_op_list *ops);
