// Finds the ranks that broke their peers' order, by comparing whole histories across communicators.
#pragma once

#include "case.h"

enum {
    HG_MAX_SUSPECTS = 64 // each costs reading a history
};

// What a call looks like, in terms that are the same on ranks with the same role.
uint64_t hg_role_token(const struct hg_member *member, const struct hg_op *op);

// Those of `suspects` that went with most of their peers up to some recent call, and then did not.
hg_ranks hg_find_deviants(struct hg_case *c, const hg_ranks *suspects);

// Those of `suspects` that have just left their own loop's order, if the others have kept to
// theirs.
hg_ranks hg_find_habit_breakers(struct hg_case *c, const hg_ranks *suspects);
