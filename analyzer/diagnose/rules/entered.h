// Operations that every member has entered and that do not finish. Only for these do settings,
// links and the library come under suspicion.
#pragma once

#include "diagnosis.h"

// Those of one component, which hold each other up.
struct hg_entered {
    const struct hg_component *component;
    hg_graph_nodes collectives;
    const struct hg_mismatch *mismatch; // an earlier one in one of their sequences, or NULL
    bool explained;

    // From the rule dead_link.
    size_t transfers;
    bool moving, plans_differ;

    // From the rule peer_link. It lives in the diagnosis' arena.
    struct hg_peer_traffic peers;
};

// Returns the finding that explains them, or NULL.
typedef struct hg_finding *hg_entered_test(struct hg_diagnosis *d, struct hg_entered *entered);

// Tries all that are not explained yet, for a cause that the records show directly.
void hg_explain_entered(struct hg_diagnosis *d, hg_entered_test *test);
// Tries only those that wait for nothing else, and that no known cause accounts for.
void hg_explain_entered_by_exclusion(struct hg_diagnosis *d, hg_entered_test *test);

void hg_mark_explained(struct hg_entered *entered, struct hg_finding *finding);

// Lists the operations that lack nobody but members without a dump, each alone. A link whose two
// ends show it dead is dead whatever those did.
void hg_find_lacking_dumps(struct hg_diagnosis *d);
// Of both lists. The caller frees it.
hg_entered_list hg_list_unexplained(const struct hg_diagnosis *d);
// Once a dead link is found.
void hg_excuse_unseen(struct hg_diagnosis *d, struct hg_finding *finding);

bool hg_has_error(const hg_graph_nodes *collectives);
// An error closes sockets. So with a known cause among the members, or a member that gave up over
// one elsewhere, the transfers that have stopped here follow from that cause.
bool hg_follows_known_cause(const struct hg_diagnosis *d, const hg_graph_nodes *collectives);
