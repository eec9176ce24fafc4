// Names the links and GPUDirect flushes in which data has stopped.
#include "entered.h"
#include "link_ends.h"

// Operations that hold each other up, and what their transfers show.
struct stall {
    struct hg_entered *entered;
    struct hg_traffic traffic;
};

typedef HG_ARRAY(struct stall) stalls;

static const struct hg_wait *wait_of(const struct stall *stall) {
    return stall->entered->collectives.items[0]->wait;
}

// A system error that ends a short wait may be the rank's own, and stops its proxy too.
static bool failed_at_once(const struct hg_diagnosis *d, const struct hg_rank *rank) {
    const struct hg_rank_state *state = hg_state_of(d->facts, rank);
    return state->error == HG_SYSTEM_ERROR && state->end == HG_ENDED_EARLY &&
           !hg_has_stuck_wait(state);
}

// A rank that left no dump may have died. Its peers' errors then stop their proxies at once,
// whereas a dead path gives its error long after the data has stopped.
static void drop_consequences(const struct hg_diagnosis *d, hg_stalled_links *links,
                              bool some_unseen) {
    size_t kept = 0;
    HG_EACH(link, *links) {
        if (!link->may_follow_error || !(some_unseen || failed_at_once(d, link->receiver)))
            links->items[kept++] = *link;
    }
    links->count = kept;
}

static void inspect(struct hg_diagnosis *d, struct hg_entered *entered, bool some_unseen,
                    stalls *found) {
    struct hg_traffic traffic = {0};
    HG_EACH(collective, entered->collectives)
        hg_inspect_traffic(d->facts, &(*collective)->waits, &traffic);
    hg_close_senders(d->facts, &traffic.open);
    entered->transfers = traffic.transfers;
    entered->moving = traffic.moving;
    entered->plans_differ = traffic.plans_differ;
    drop_consequences(d, &traffic.stalled, some_unseen);
    // A wrong size leaves stray data on a link.
    bool wrong_size = entered->mismatch && !entered->mismatch->same_traffic;
    bool misleading =
        traffic.plans_differ || wrong_size || hg_follows_known_cause(d, &entered->collectives);
    // Whichever of the two has stopped it, that is no member without a dump.
    if (wrong_size && traffic.stalled.count && hg_unseen_in(entered->collectives.items[0]))
        hg_mark_explained(entered, entered->mismatch->finding);
    if ((traffic.stalled.count || traffic.flushes.count || traffic.lost_carriers.count) &&
        !traffic.moving && !misleading)
        *ADD(*found) = (struct stall){entered, traffic};
    else
        hg_traffic_free(d->facts, &traffic);
}

// The proxy thread may do the flush itself, and then all of that rank's links stop with it.
static void explain_by_flushes(struct hg_diagnosis *d, const stalls *found) {
    HG_SCOPED hg_ranks receivers = {0};
    const struct hg_stalled_flush *first = NULL;
    HG_EACH(stall, *found) {
        HG_EACH(flush, stall->traffic.flushes) {
            first = first ? first : flush;
            *ADD(receivers) = flush->wait->member->rank->number;
        }
    }
    if (!first)
        return;
    hg_ranks_sort_unique(&receivers);
    struct hg_finding *finding =
        hg_add_finding(d, HG_FORM_flush, HG_NETWORK_STALL, HG_HIGH, first->wait);
    HG_SET_DETAIL(d, finding, flush, first->received);
    hg_blame(d, finding, &receivers);
    HG_EACH(stall, *found) {
        hg_stalled_links *links = &stall->traffic.stalled;
        size_t kept = 0;
        HG_EACH(link, *links) {
            if (!hg_ranks_have(&receivers, link->carrier->number) &&
                !hg_ranks_have(&receivers, link->receiver->number))
                links->items[kept++] = *link;
        }
        if (stall->traffic.flushes.count || kept < links->count)
            hg_mark_explained(stall->entered, finding);
        links->count = kept;
    }
}

// A proxy also runs the transfers of operations that are queued, or that some member has not
// entered.
static struct hg_traffic inspect_whole_job(const struct hg_diagnosis *d,
                                           const struct hg_stalled_link *only_near) {
    struct hg_traffic traffic = {.only_near = only_near};
    HG_SCOPED hg_waits waits = {0};
    HG_EACH_RANK(rank, d->job) {
        HG_EACH(wait, hg_state_of(d->facts, rank)->waits) {
            if (wait->launch)
                *ADD(waits) = wait;
        }
        if (rank->evidence && !hg_state_of(d->facts, rank)->outdated)
            hg_inspect_leftover_sends(d->facts, rank, &traffic);
    }
    hg_inspect_traffic(d->facts, &waits, &traffic);
    size_t kept = 0;
    HG_EACH(link, traffic.stalled) {
        if (link->is_overdue && !link->may_follow_error && !traffic.plans_differ)
            traffic.stalled.items[kept++] = *link;
    }
    traffic.stalled.count = kept;
    return traffic;
}

// Those prove no hang, but they can tell which end of a link is dead.
static void add_further_links(const struct hg_diagnosis *d, hg_stalled_links *links) {
    struct hg_traffic traffic = inspect_whole_job(d, links->items);
    size_t known = links->count;
    const struct hg_stalled_link first = links->items[0];
    HG_EACH(link, traffic.stalled) {
        if (hg_links_meet(d->facts, link, &first))
            *ADD(*links) = *link;
    }
    if (!hg_links_have_common_end(d->facts, links))
        links->count = known;
    hg_traffic_free(d->facts, &traffic);
}

// One dead adapter stops operations that have nothing else in common, and only all of them together
// tell it from its peers.
static void explain_by_links(struct hg_diagnosis *d, const stalls *found) {
    HG_SCOPED hg_stalled_links all = {0};
    HG_EACH(stall, *found) {
        HG_EACH(link, stall->traffic.stalled)
            *ADD(all) = *link;
    }
    bool one_cause = all.count && hg_links_have_common_end(d->facts, &all);
    if (one_cause && !d->blamed)
        add_further_links(d, &all);
    struct hg_finding *finding = NULL;
    HG_EACH(stall, *found) {
        if (!stall->traffic.stalled.count)
            continue;
        if (!finding || !one_cause)
            finding =
                hg_report_links(d, one_cause ? &all : &stall->traffic.stalled, wait_of(stall));
        hg_mark_explained(stall->entered, finding);
    }
}

// CollNet leaves no records, and a missing dump may hold those of the dead link. But the adapter
// that stops these operations may have stopped other transfers too.
static void explain_unrecorded(struct hg_diagnosis *d, const hg_entered_list *stalled) {
    struct hg_traffic traffic = inspect_whole_job(d, NULL);
    if (traffic.stalled.count && !traffic.moving) {
        struct hg_finding *finding =
            hg_report_links(d, &traffic.stalled, stalled->items[0]->collectives.items[0]->wait);
        HG_EACH(entered, *stalled)
            hg_mark_explained(*entered, finding);
    }
    hg_traffic_free(d->facts, &traffic);
}

static void explain_by_carriers(struct hg_diagnosis *d, struct stall *stall) {
    hg_ranks *lost = &stall->traffic.lost_carriers;
    if (stall->entered->explained || !stall->entered->component->terminal || !lost->count)
        return;
    hg_ranks_sort_unique(lost);
    struct hg_finding *finding = hg_finding_against_all(d, lost);
    hg_mark_explained(stall->entered, finding ? finding : hg_report_exit(d, lost, wait_of(stall)));
}

void hg_rule_dead_link(struct hg_diagnosis *d) {
    HG_SCOPED stalls found = {0};
    hg_find_lacking_dumps(d);
    HG_SCOPED hg_entered_list all = hg_list_unexplained(d), unrecorded = {0};
    HG_EACH(entered, all) {
        inspect(d, *entered, d->lacking_dumps.count, &found);
        const struct hg_graph_node *first = (*entered)->collectives.items[0];
        if (hg_uses_collnet(first->wait) || hg_unseen_in(first))
            *ADD(unrecorded) = *entered;
    }
    size_t earlier = d->report->findings.count;
    explain_by_flushes(d, &found);
    explain_by_links(d, &found);
    if (unrecorded.count && !d->report->findings.count)
        explain_unrecorded(d, &unrecorded);
    if (d->lacking_dumps.count && d->report->findings.count > earlier)
        hg_excuse_unseen(d, d->report->findings.items[earlier]);
    HG_EACH(stall, found) {
        explain_by_carriers(d, stall);
        hg_traffic_free(d->facts, &stall->traffic);
    }
}
