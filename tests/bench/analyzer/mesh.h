// A training job in a tensor x pipeline x data mesh, and where a fault leaves each of its ranks.
#pragma once

#include "records.h"

// Also the order in which a rank makes its communicators.
enum axis {
    WORLD,
    TENSOR,
    DATA,
    PIPELINE,
    AXES
};

enum fault {
    NO_FAULT,
    MOVING,   // none either, but each rank is dumped some steps after another
    STALL,    // the rank never makes the call
    DEATH,    // it crashes just before it
    MISMATCH, // it passed another count many steps ago, and now the same call does not finish
    ANCIENT,  // the same, but before the history that dumps keep
    LINK,     // what it sends in the call does not arrive
    CYCLE,    // it receives from the pipeline's last stage, in place of the one before it
    ABSENCE,  // it never starts, so the others wait in their first init
};

// One call of the training step.
struct call {
    enum axis axis;
    enum hg_kind kind; // an all-to-all is made of sends and receives, as PyTorch's is
    int direction;     // to the peer's stage
    uint64_t count;
    const char *function;
};

enum {
    CALLS = 12,
    RANKS_PER_NODE = 8,
};

extern const struct call step_calls[CALLS];

struct mesh {
    int sizes[AXES];
    bool has_all_to_all;
    enum fault fault;
    int faulty_call;
    int first_faulty, faulty_every; // with 0 for the latter there is only one
    unsigned char *stops;           // by rank: the call of the last step that it cannot get past
};

int place_in(const struct mesh *mesh, enum axis axis, int rank);
// The rank that has this place in the group of `rank`.
int member_at(const struct mesh *mesh, enum axis axis, int rank, int place);
bool is_faulty(const struct mesh *mesh, int rank);
bool makes_call(const struct mesh *mesh, int rank, int call);
// Whether the fault keeps the rank from making the call at which it stops.
bool is_held_back(const struct mesh *mesh, int rank);

// The call on that axis at which faults strike.
int call_on(const struct mesh *mesh, enum axis axis);
// Fills `stops`.
void run_last_step(struct mesh *mesh);
