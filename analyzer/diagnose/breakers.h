// Finds who in a cycle of waits broke the order that the others kept.
#pragma once

#include "activity.h"
#include "graph.h"

struct hg_cycle {
    const struct hg_component *component;
    hg_ranks ranks;
    hg_nodes meetings;
    size_t unseen;     // the most members that one of those needs and that left no evidence
    hg_nodes left_out; // hosts whose thread is in a call for other ranks of the same process
    hg_nodes by_place[HG_BLOCKING_CUDA + 1]; // its hosts, by where their threads are
};

// Whether ranks outside the cycle took one side of it, so that it is no plain tie.
bool hg_has_bystanders(const struct hg_cycle *cycle);
// Leaves `breakers` empty for a tie.
void hg_find_order_breakers(struct hg_case *c, const struct hg_cycle *cycle, hg_ranks *breakers);
