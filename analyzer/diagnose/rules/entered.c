#include "entered.h"

#include "diagnose/facts/errors.h"

bool hg_has_error(const hg_graph_nodes *collectives) {
    HG_EACH(collective, *collectives) {
        HG_EACH(wait, (*collective)->waits) {
            if ((*wait)->op.result || (*wait)->member->comm->error)
                return true;
        }
    }
    return false;
}

// The member of these that got its error first, or NULL if their times are not known.
static const struct hg_member *first_to_fail(const hg_graph_nodes *collectives) {
    const struct hg_member *first = NULL;
    HG_EACH(collective, *collectives) {
        HG_EACH(wait, (*collective)->waits) {
            const struct hg_member *member = (*wait)->member;
            if (member->comm->error && member->comm->error_us &&
                (!first || hg_job_time(member->rank, member->comm->error_us) <
                               hg_job_time(first->rank, first->comm->error_us)))
                first = member;
        }
    }
    return first;
}

// Whether the error came while all the other members still ran and had their sockets open.
static bool error_came_first(const struct hg_diagnosis *d, const hg_graph_nodes *collectives) {
    const struct hg_member *first = first_to_fail(collectives);
    if (!first || !first->job_comm || first->comm->error != HG_REMOTE_ERROR)
        return false;
    HG_EACH(member, first->job_comm->members) {
        const struct hg_rank *rank = (*member)->rank;
        // An outdated dump says no more of that moment than a missing one.
        if (rank != first->rank && !hg_state_of(d->facts, rank)->outdated &&
            HG_MIN(hg_gave_up_us(d->facts, rank), hg_state_of(d->facts, rank)->last_seen_us) <=
                hg_job_time(first->rank, first->comm->error_us) +
                    hg_clock_doubt_us(rank, first->rank))
            return false;
    }
    return true;
}

bool hg_follows_known_cause(const struct hg_diagnosis *d, const hg_graph_nodes *collectives) {
    if (!d->blamed || !hg_has_error(collectives) || error_came_first(d, collectives))
        return false;
    HG_EACH(collective, *collectives) {
        if (hg_map_get(&d->blamed_comms, (uintptr_t)(*collective)->wait->member->job_comm))
            return true;
        HG_EACH(wait, (*collective)->waits) {
            bool left = hg_state_of(d->facts, (*wait)->member->rank)->end == HG_ENDED_EARLY;
            if (left || (!(*wait)->stuck && (*wait)->op.outcome))
                return true;
        }
    }
    return false;
}

static const struct hg_mismatch *find_mismatch(const hg_graph_nodes *collectives) {
    const struct hg_mismatch *found = NULL;
    HG_EACH(collective, *collectives) {
        if ((*collective)->mismatch && (!found || found->same_traffic))
            found = (*collective)->mismatch;
    }
    return found;
}

// A kernel that the stream has reached can still be kept off the GPU by an earlier one.
static bool may_be_held_by_earlier(const struct hg_diagnosis *d,
                                   const struct hg_component *component) {
    HG_EACH(entry, component->nodes) {
        const struct hg_graph_node *launch = *entry;
        if (launch->type != HG_LAUNCH_NODE)
            continue;
        HG_EACH(wait, hg_state_of(d->facts, launch->rank)->waits) {
            if (wait->state == HG_ACTIVE && wait->op.id < launch->wait->op.id &&
                wait->launch->component != launch->component)
                return true;
        }
    }
    return false;
}

static void find_entered(struct hg_diagnosis *d) {
    HG_EACH(component, d->graph.components) {
        if (component->nodes.count < 2 || (component->terminal && hg_has_cycle(component)))
            continue;
        HG_SCOPED hg_graph_nodes collectives = {0};
        HG_EACH(node, component->nodes) {
            if ((*node)->all_entered && !(*node)->finding)
                *ADD(collectives) = *node;
        }
        if (!collectives.count || !(collectives.items[0]->stuck ||
                                    (hg_has_error(&collectives) && !d->facts->job_was_killed)))
            continue;
        bool just_entered = false;
        HG_EACH(collective, collectives)
            just_entered |= (*collective)->just_entered;
        if (just_entered && !hg_has_error(&collectives))
            continue;
        struct hg_entered entered = {component, HG_KEEP(d, collectives),
                                     find_mismatch(&collectives)};
        *ADD(d->entered) = hg_arena_copy(&d->arena, &entered, 1, sizeof entered);
    }
}

void hg_mark_explained(struct hg_entered *entered, struct hg_finding *finding) {
    entered->explained = true;
    HG_EACH(collective, entered->collectives)
        (*collective)->finding = finding;
}

// The operation that has had all its members for longest says how old the finding is.
static void apply_test(struct hg_diagnosis *d, struct hg_entered *entered, hg_entered_test *test) {
    struct hg_finding *finding = test(d, entered);
    if (!finding)
        return;
    hg_mark_explained(entered, finding);
    HG_EACH(collective, entered->collectives) {
        if (!finding->entered_us || (*collective)->entered_us < finding->entered_us)
            finding->entered_us = (*collective)->entered_us;
    }
}

void hg_explain_entered(struct hg_diagnosis *d, hg_entered_test *test) {
    if (!d->entered.count)
        find_entered(d);
    HG_EACH(entered, d->entered) {
        if (!(*entered)->explained)
            apply_test(d, *entered, test);
    }
}

// A finding without culprits may account for anything.
static bool may_be_consequence(const struct hg_diagnosis *d, const struct hg_entered *entered) {
    return d->report->findings.count &&
           (!d->blamed || hg_follows_known_cause(d, &entered->collectives) ||
            may_be_held_by_earlier(d, entered->component));
}

void hg_explain_entered_by_exclusion(struct hg_diagnosis *d, hg_entered_test *test) {
    HG_EACH(entry, d->entered) {
        struct hg_entered *entered = *entry;
        if (entered->explained || !entered->component->terminal || entered->moving)
            continue;
        if (may_be_consequence(d, entered))
            hg_mark_explained(entered, entered->mismatch ? entered->mismatch->finding : NULL);
        else
            apply_test(d, entered, test);
    }
}

static bool lacks_only_dumps(const struct hg_diagnosis *d, struct hg_graph_node *node) {
    return node->type == HG_COLLECTIVE_NODE && hg_unseen_in(node) && !node->out.count &&
           !node->finding &&
           (node->stuck ||
            (hg_has_error(&(hg_graph_nodes){&node, 1, 1}) && !d->facts->job_was_killed));
}

void hg_find_lacking_dumps(struct hg_diagnosis *d) {
    HG_EACH(node, d->graph.nodes) {
        if (!lacks_only_dumps(d, *node))
            continue;
        struct hg_entered alone = {
            &d->graph.components.items[(*node)->component], {node, 1, 1}, (*node)->mismatch};
        *ADD(d->lacking_dumps) = hg_arena_copy(&d->arena, &alone, 1, sizeof alone);
    }
}

hg_entered_list hg_list_unexplained(const struct hg_diagnosis *d) {
    hg_entered_list all = {0};
    HG_EACH(entered, d->entered) {
        if (!(*entered)->explained)
            *ADD(all) = *entered;
    }
    HG_EACH(entered, d->lacking_dumps) {
        if (!(*entered)->collectives.items[0]->finding)
            *ADD(all) = *entered;
    }
    return all;
}

// A rank that waits in a send or a receive is seen there by nobody until its peer comes. So one
// that left no dump, and has such peers, may be held up by the fault like all the others.
void hg_excuse_unseen(struct hg_diagnosis *d, struct hg_finding *finding) {
    HG_SCOPED hg_ranks with_peers = {0}, excused = {0};
    bool any_rank = false;
    HG_EACH(entry, d->job->comms) {
        const struct hg_job_comm *job_comm = *entry;
        bool lacks_members = job_comm->members.count < (size_t)job_comm->size;
        for (int place = lacks_members && hg_has_p2p(job_comm) ? job_comm->size : 0; place-- > 0;) {
            if (job_comm->slots[place].rank)
                *ADD(with_peers) = job_comm->slots[place].rank->number;
            any_rank |= !job_comm->slots[place].rank;
        }
    }
    hg_ranks_sort_unique(&with_peers);
    HG_EACH(entry, d->lacking_dumps) {
        struct hg_graph_node *node = (*entry)->collectives.items[0];
        if (node->finding ||
            !(any_rank || (!node->unnamed && hg_ranks_include(&with_peers, &node->silent))))
            continue;
        node->finding = finding;
        hg_ranks_merge(&excused, &node->silent);
    }
    if (excused.count)
        hg_add_rule_note(d, HG_NOTE_MAY_BE_VICTIMS, &excused, NULL);
}
