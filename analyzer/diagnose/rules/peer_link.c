// Names the links between GPUs on which NCCL's counters show that data or credits were lost.
#include "peer_links.h"

#include "link_ends.h"

static uint32_t as_steps(uint64_t steps) {
    return (uint32_t)HG_MIN(steps, UINT32_MAX - 1);
}

static hg_stalled_links as_links(const hg_stalled_hops *hops) {
    hg_stalled_links links = {0};
    HG_EACH(hop, *hops) {
        struct hg_stalled_link *link = ADD(links);
        *link = (struct hg_stalled_link){hop->sender,
                                         hop->receiver,
                                         hop->sender,
                                         {.channel = hop->channel},
                                         as_steps(hop->through)};
        link->sent.steps_at[HG_STAGE_CREATE] = as_steps(HG_MAX(hop->sent, hop->through + 1));
        if (hop->fault != HG_CREDIT_LOST)
            link->sent.steps_at[hop->fault == HG_DATA_LOST ? HG_STAGE_DONE : HG_STAGE_SEND] =
                link->steps_through + 1;
    }
    return links;
}

static int compare_hops(const void *left, const void *right) {
    const struct hg_stalled_hop *a = left, *b = right;
    if (a->fault != b->fault)
        return HG_COMPARE(a->fault, b->fault);
    if (a->sender != b->sender)
        return HG_COMPARE(a->sender->number, b->sender->number);
    return a->receiver != b->receiver ? HG_COMPARE(a->receiver->number, b->receiver->number)
                                      : HG_COMPARE(a->channel, b->channel);
}

struct hg_finding *hg_report_hops(struct hg_diagnosis *d, const hg_stalled_hops *hops,
                                  const struct hg_wait *wait) {
    hg_stalled_hops sorted = HG_KEEP(d, *hops);
    HG_SORT(sorted, compare_hops);
    size_t kept = 0;
    HG_EACH(hop, sorted) {
        if (!kept || compare_hops(hop, &sorted.items[kept - 1]))
            sorted.items[kept++] = *hop;
    }
    sorted.count = kept;
    struct hg_finding *finding =
        hg_add_finding(d, HG_FORM_peer_links, HG_NETWORK_STALL,
                       sorted.items->fault <= HG_CREDIT_LOST ? HG_HIGH : HG_MEDIUM, wait);
    HG_SET_DETAIL(d, finding, peer_links, sorted);
    HG_SCOPED hg_stalled_links links = as_links(&sorted);
    hg_blame_link_ends(d, finding, &links);
    hg_ranks_merge(&finding->suspects, &finding->culprits);
    return finding;
}

static void add_hops(hg_stalled_hops *to, const hg_stalled_hops *from) {
    HG_EACH(hop, *from)
        *ADD(*to) = *hop;
}

static int compare_comms(const void *left, const void *right) {
    const struct hg_wait *a = *(struct hg_wait *const *)left, *b = *(struct hg_wait *const *)right;
    if (a->member->job_comm != b->member->job_comm)
        return HG_COMPARE(a->member->job_comm->key, b->member->job_comm->key);
    return a->member != b->member ? HG_COMPARE(a->member->rank->number, b->member->rank->number)
                                  : HG_COMPARE(a->op.id, b->op.id);
}

// Empty if their counters could mislead.
static hg_waits waits_by_comm(const struct hg_entered *entered) {
    hg_waits waits = {0};
    if ((entered->mismatch && !(entered->mismatch->same_traffic && entered->mismatch->settled)) ||
        entered->plans_differ || hg_has_error(&entered->collectives))
        return waits;
    HG_EACH(collective, entered->collectives) {
        HG_EACH(wait, (*collective)->waits) {
            // An abort makes kernels run through their waits.
            if ((*wait)->op.outcome || !(*wait)->member->job_comm) {
                waits.count = 0;
                return waits;
            }
            *ADD(waits) = *wait;
        }
    }
    HG_SORT(waits, compare_comms);
    return waits;
}

struct unread {
    hg_ranks ranks;
    const char *why;
};

static void inspect(struct hg_diagnosis *d, struct hg_entered *entered, struct unread *unread) {
    HG_SCOPED hg_waits waits = waits_by_comm(entered);
    struct hg_peer_traffic all = {.was_read = waits.count};
    for (size_t start = 0, end = 0; start < waits.count; start = end) {
        while (end < waits.count &&
               waits.items[end]->member->job_comm == waits.items[start]->member->job_comm)
            end++;
        struct hg_peer_traffic own =
            hg_inspect_peer_traffic(d->facts, &(hg_waits){waits.items + start, end - start});
        add_hops(&all.lost, &own.lost);
        add_hops(&all.owed, &own.owed);
        add_hops(&all.held, &own.held);
        hg_ranks_merge(&all.awaited, &own.awaited);
        hg_ranks_merge(&all.in_any_group,
                       own.in_every_group.count ? &own.in_every_group : &own.in_any_group);
        hg_ranks_merge(&all.behind, &own.behind);
        hg_ranks_merge(&unread->ranks, &own.unread);
        unread->why = unread->why ? unread->why : own.why_unread;
        all.was_read &= own.was_read;
        entered->moving |= own.moving;
        hg_peer_traffic_free(&own);
    }
    entered->peers = (struct hg_peer_traffic){.lost = HG_KEEP(d, all.lost),
                                              .owed = HG_KEEP(d, all.owed),
                                              .held = HG_KEEP(d, all.held),
                                              .awaited = HG_KEEP(d, all.awaited),
                                              .in_any_group = HG_KEEP(d, all.in_any_group),
                                              .behind = HG_KEEP(d, all.behind),
                                              .was_read = all.was_read};
    hg_peer_traffic_free(&all);
}

static bool has_lost_data(const struct hg_entered *entered) {
    return !entered->explained && !entered->moving && entered->peers.lost.count;
}

// What a sender only owes proves no dead link, but beside one it can tell which end has failed.
static void add_lost_and_owed(hg_stalled_hops *hops, const struct hg_entered *entered) {
    add_hops(hops, &entered->peers.lost);
    HG_EACH(owed, entered->peers.owed) {
        const struct hg_stalled_hop *lost = entered->peers.lost.items;
        if (owed->fault == HG_DATA_OWED && owed->sender == lost->receiver)
            *ADD(*hops) = *owed;
    }
}

void hg_rule_peer_link(struct hg_diagnosis *d) {
    struct unread unread = {0};
    HG_SCOPED hg_stalled_hops all = {0};
    HG_SCOPED hg_entered_list stalls = hg_list_unexplained(d);
    HG_EACH(entered, stalls) {
        const struct hg_graph_node *first = (*entered)->collectives.items[0];
        if (!(*entered)->moving && (first->all_entered || !hg_is_p2p(first->wait->op.kind)))
            inspect(d, *entered, &unread);
        if (has_lost_data(*entered))
            add_lost_and_owed(&all, *entered);
    }
    if (unread.ranks.count) {
        hg_add_rule_note(d, HG_NOTE_COUNTERS_UNREAD, &unread.ranks, NULL);
        d->notes.items[d->notes.count - 1].reason = unread.why;
    }
    free(unread.ranks.items);
    // One GPU's links stop operations that have nothing else in common.
    HG_SCOPED hg_stalled_links links = as_links(&all);
    bool one_cause = all.count && hg_links_have_common_end(d->facts, &links);
    struct hg_finding *finding = NULL;
    HG_EACH(entered, stalls) {
        if (!has_lost_data(*entered))
            continue;
        HG_SCOPED hg_stalled_hops own = {0};
        add_lost_and_owed(&own, *entered);
        if (!finding || !one_cause)
            finding =
                hg_report_hops(d, one_cause ? &all : &own, (*entered)->collectives.items[0]->wait);
        hg_mark_explained(*entered, finding);
    }
    if (finding && d->lacking_dumps.count)
        hg_excuse_unseen(d, finding);
}
