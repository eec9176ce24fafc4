// Rank 0's count of what the ranks have reported for one collective.
#pragma once

#include "strict/checker.h"

struct tally {
    enum {
        TALLY_WAITING,
        TALLY_AGREED,
        TALLY_DISPUTED,
    } outcome;
    bool complete; // every rank has reported, or never will
    struct disagreement dispute;
};

// Discards the ballots of earlier collectives.
struct tally tally_count(struct checked_peer *peers, const struct mesh *mesh, uint64_t number);
