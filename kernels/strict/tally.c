#include "strict/tally.h"

#include <stdlib.h>

struct poll {
    const struct checked_peer *peers;
    uint64_t number;
};

static const struct signature *ballot_of(const void *argument, int rank) {
    const struct poll *poll = argument;
    const struct frame *oldest = poll->peers[rank].ballots.head;
    return oldest && oldest->header.call.number == poll->number ? &oldest->header.call : NULL;
}

struct tally tally_count(struct checked_peer *peers, const struct mesh *mesh, uint64_t number) {
    struct poll poll = {peers, number};
    const struct signature *first = NULL;
    bool complete = true, disputed = false;
    for (int rank = 0; rank < mesh->size; rank++) {
        struct frame_queue *ballots = &peers[rank].ballots;
        while (ballots->head && ballots->head->header.call.number < number)
            free(frame_pop(ballots));
        // A rank whose ballot was dropped for lack of room has a later one.
        complete &= ballots->head || (mesh->by_peer[rank] && link_gone(mesh->by_peer[rank]));
        const struct signature *ballot = ballot_of(&poll, rank);
        first = first ? first : ballot;
        disputed |= ballot && signature_compare(first, ballot);
    }
    if (disputed)
        return (struct tally){TALLY_DISPUTED, complete,
                              disagreement_find(ballot_of, &poll, mesh->size)};
    return (struct tally){complete ? TALLY_AGREED : TALLY_WAITING, complete};
}
