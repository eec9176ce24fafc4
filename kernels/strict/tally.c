#include "strict/tally.h"

#include <stdlib.h>

static const struct signature *ballot_of(const struct checked_peer *peer, uint64_t number) {
    const struct frame *oldest = peer->ballots.head;
    return oldest && oldest->header.call.number == number ? &oldest->header.call : NULL;
}

// The usual call is that of the most ranks, and among equals that of the lowest.
static struct disagreement find_sides(const struct checked_peer *peers, int size, uint64_t number) {
    struct disagreement sides = {0};
    for (int rank = 0; rank < size - sides.usual_ranks; rank++) {
        const struct signature *ballot = ballot_of(&peers[rank], number), *other;
        int votes = 0;
        for (int later = rank; ballot && later < size; later++)
            votes +=
                (other = ballot_of(&peers[later], number)) && !signature_compare(ballot, other);
        if (votes > sides.usual_ranks)
            sides = (struct disagreement){.usual = *ballot, .usual_ranks = votes};
    }
    for (int rank = size - 1; rank >= 0; rank--) {
        const struct signature *ballot = ballot_of(&peers[rank], number);
        if (ballot && signature_compare(ballot, &sides.usual))
            sides.odd = *ballot;
    }
    return sides;
}

struct tally tally_count(struct checked_peer *peers, const struct mesh *mesh, uint64_t number) {
    const struct signature *first = NULL;
    bool complete = true, disputed = false;
    for (int rank = 0; rank < mesh->size; rank++) {
        struct frame_queue *ballots = &peers[rank].ballots;
        while (ballots->head && ballots->head->header.call.number < number)
            free(frame_pop(ballots));
        // A rank whose ballot was dropped for lack of room has a later one.
        complete &= ballots->head || (mesh->by_peer[rank] && link_gone(mesh->by_peer[rank]));
        const struct signature *ballot = ballot_of(&peers[rank], number);
        first = first ? first : ballot;
        disputed |= ballot && signature_compare(first, ballot);
    }
    if (disputed)
        return (struct tally){TALLY_DISPUTED, complete, find_sides(peers, mesh->size, number)};
    return (struct tally){complete ? TALLY_AGREED : TALLY_WAITING, complete};
}
