// Strict checking: one rank's part in comparing calls. It belongs to the proxy thread.
//
// A call first asks: a collective reports to rank 0, which answers when all have, and a send waits
// for its receive's report. That wait is limited, because NCCL lets a rank finish some calls before
// its peers begin them, and because it may use a link that the data does not. So every step carries
// its sender's signature too, and none is used by a rank that disagrees.
#pragma once

#include "transport/mesh.h"

// One call's state.
struct check {
    struct signature signature;
    bool asked, cleared;
    uint64_t asked_us, patience_us;
};

struct checked_peer {
    uint64_t sends, receives;
    uint64_t patience_us;         // of sends
    struct frame_queue receiving; // its reports of receives from this rank
    struct frame_queue ballots;   // on rank 0: its reports of collectives
};

enum dispute_state {
    DISPUTE_NONE,
    DISPUTE_OPEN,    // more ranks may come, and show who is in the wrong
    DISPUTE_DECIDED, // it fails this rank's call, once that is made
    DISPUTE_TOLD,    // the peers hear of it first, or they would see only this rank leave
    DISPUTE_RAISED,
};

struct checker {
    struct checked_peer *peers; // NULL if the communicator is not strict
    uint64_t collectives;
    struct signature latest; // of the collectives that have had their turn
    uint64_t agreed;         // the collectives up to this one need not wait
    uint64_t patience_us[FUNCTION_COUNT];

    enum dispute_state state;
    struct disagreement dispute;
    uint64_t deadline_us; // of an open dispute, or of telling
    bool announced;       // on rank 0: all have been told that there is one

    uint64_t wake_us; // when something above next runs out, or 0
};

// Reads HANGAR_STRICT.
bool checker_is_wanted(void);

// Checks only if all the members want that.
ncclResult_t checker_start(struct checker *checker, const struct mesh *mesh);
void checker_clear(struct checker *checker, const struct mesh *mesh);

// Numbers a call. Calls come in the order in which they run.
void checker_sign(struct checker *checker, const struct mesh *mesh,
                  const struct operation *operation, struct check *check);
// Call when it is the call's turn, and after every change until it returns true.
bool checker_clears(struct checker *checker, struct mesh *mesh, struct check *check);
// Whether a step with this signature may be used. If not, a dispute has begun.
bool checker_accepts(struct checker *checker, const struct check *check,
                     const struct signature *sent);
// Tells the peers of a dispute that a kernel has found, and that has failed this rank already.
void checker_announce(struct checker *checker, struct mesh *mesh,
                      const struct disagreement *dispute);
// No data moves while a dispute about a call of this rank's is being settled.
bool checker_holds(const struct checker *checker);

// Call after every change. Returns ncclInvalidUsage, once, when a dispute is to fail this rank.
ncclResult_t checker_serve(struct checker *checker, struct mesh *mesh, bool *progressed);
// How long the proxy may sleep, as poll takes it.
int checker_timeout_ms(struct checker *checker);
