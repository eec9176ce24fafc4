// The sides of a disagreement on one lane.
#pragma once

#include "case.h"
#include "model/lane.h"

struct hg_faction {
    struct hg_lane_view view;
    hg_ranks ranks;
    bool out; // already found to disagree
};

struct hg_divergence {
    uint64_t seq; // 0 if there is none
    bool old;     // it lies before the retained history, and the lanes are apart by `seq`
};

static inline struct hg_lane_view *hg_view_of(const struct hg_side *side) {
    return &((struct hg_faction *)side->example)->view;
}

// Whether the side is exactly a subgroup, making a call that is new on this communicator.
bool hg_is_misdirected(const struct hg_case *c, const struct hg_side *side, uint64_t seq);

// `odd` is the side to contrast with the largest other one.
struct hg_finding *hg_report_mismatch(struct hg_case *c, const struct hg_poll *poll,
                                      const struct hg_divergence *at, const struct hg_side *odd,
                                      const hg_ranks *culprits);

void hg_compare_seats(struct hg_case *c, const struct hg_group *group);
