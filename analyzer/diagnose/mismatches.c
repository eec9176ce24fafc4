// Finds the earliest disagreement on each lane, completed operations included. Members with the
// same count and hash are one faction, so the work grows with the disagreements, not the ranks.
#include "describe.h"
#include "shift.h"
#include "signature.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_ROUNDS = 8,   // of separate disagreements on one lane
    MAX_FINDINGS = 6, // further ones add their culprits to the last
    MAX_SIDES_SHOWN = 4,
};

struct faction {
    struct hg_lane_view view;
    hg_ranks ranks;
    bool out; // already found to disagree
};

typedef HG_ARRAY(struct faction) factions;

struct divergence {
    uint64_t seq; // 0 if there is none
    bool old;     // it lies before the retained history, and the lanes are apart by `seq`
};

static struct divergence diverge_by_window(struct hg_lane_view *a, struct hg_lane_view *b,
                                           uint64_t end) {
    for (uint64_t seq = HG_MAX(hg_view_first(a), hg_view_first(b)); seq <= end; seq++) {
        const struct hg_op *one = hg_view_op(a, seq), *other = hg_view_op(b, seq);
        if (one && other && hg_signature(one) != hg_signature(other))
            return (struct divergence){seq};
    }
    return (struct divergence){0};
}

static struct divergence diverge(struct hg_lane_view *a, struct hg_lane_view *b) {
    uint64_t end = HG_MIN(a->lane.issued, b->lane.issued), seq = end, one, other;
    while (hg_view_hash(a, seq, &one) && hg_view_hash(b, seq, &other)) {
        if (one == other)
            return (struct divergence){seq == end ? 0 : seq + 1};
        seq--;
    }
    return seq == end ? diverge_by_window(a, b, end) : (struct divergence){end, true};
}

static bool stance_at(struct hg_lane_view *view, const struct divergence *at, uint64_t *choice) {
    const struct hg_op *op = at->old ? NULL : hg_view_op(view, at->seq);
    *choice = op ? hg_signature(op) : 0;
    return op || (at->old && hg_view_hash(view, at->seq, choice));
}

static bool completed_in_step(struct hg_lane_view *a, struct hg_lane_view *b,
                              const struct divergence *at) {
    uint64_t end = HG_MIN(a->lane.issued, b->lane.issued);
    uint64_t from = at->old ? HG_MAX(hg_view_first(a), hg_view_first(b)) : at->seq + 1;
    const struct hg_op *one = hg_view_op(a, at->seq), *other = hg_view_op(b, at->seq);
    if (!at->old && !(one && other && one->state == HG_COMPLETED && other->state == HG_COMPLETED))
        return false;
    // The same slip may be made again, as a wrong type is. A slipped sequence changes the kind.
    for (uint64_t seq = from; seq <= end; seq++) {
        one = hg_view_op(a, seq), other = hg_view_op(b, seq);
        if (one && other && hg_is_collective(one->kind) && one->kind != other->kind)
            return false;
    }
    return hg_find_shift(a, b).by == 0;
}

static const char *difference(const struct hg_op *a, const struct hg_op *b) {
    if (a->kind != b->kind && !hg_is_p2p(a->kind))
        return "operation";
    if (a->count != b->count)
        return "count";
    if (a->type != b->type)
        return "data type";
    return a->reduction != b->reduction ? "reduction" : "root";
}

// What followed the same two operations the last time they came, or 0.
static uint64_t habit_at(struct hg_lane_view *view, uint64_t seq) {
    uint64_t first = hg_view_first(view);
    for (uint64_t earlier = seq - 1; seq >= first + 3 && earlier >= first + 2; earlier--) {
        if (hg_signature(hg_view_op(view, earlier - 1)) ==
                hg_signature(hg_view_op(view, seq - 1)) &&
            hg_signature(hg_view_op(view, earlier - 2)) == hg_signature(hg_view_op(view, seq - 2)))
            return hg_signature(hg_view_op(view, earlier));
    }
    return 0;
}

static struct hg_lane_view *view_of(const struct hg_side *side) {
    return &((struct faction *)side->example)->view;
}

static bool is_misdirected(const struct hg_case *c, const struct hg_side *side, uint64_t seq) {
    struct hg_lane_view *view = view_of(side);
    const struct hg_op *op = hg_view_op(view, seq);
    return op && hg_subgroup_of(c->job, &side->ranks, view->member->group) &&
           !hg_has_called_before(view->member->rank, op, view->member->group);
}

// The side of a two-way tie that is in the wrong, where anything tells. A full vote that ties
// blames both, but one that absent members could still decide blames nobody without a reason.
static const struct hg_side *break_tie(const struct hg_case *c, const struct hg_poll *poll,
                                       const struct divergence *at, bool full) {
    if (poll->sides.count != 2 || at->old)
        return NULL;
    const struct hg_side *sides = poll->sides.items;
    bool first = is_misdirected(c, &sides[0], at->seq),
         second = is_misdirected(c, &sides[1], at->seq);
    for (int i = 0; i < 2 && first != second; i++) {
        struct hg_lane_view *other = view_of(&sides[1 - i]);
        if (first == (i == 0) &&
            hg_has_called_before(other->member->rank, hg_view_op(other, at->seq),
                                 other->member->group))
            return &sides[i];
    }
    uint64_t habit = full ? 0 : habit_at(view_of(&sides[0]), at->seq);
    return habit == sides[0].choice ? &sides[1] : habit == sides[1].choice ? &sides[0] : NULL;
}

static void add_wrong_group_fact(struct hg_case *c, struct hg_finding *finding,
                                 const struct hg_side *side, const struct hg_op *op) {
    const struct hg_member *used = view_of(side)->member;
    if (hg_add_other_group_fact(c, finding, used, op))
        hg_set_action(finding, "Check which group %s passes to this call.",
                      hg_say_ranks(&side->ranks).text);
    else if (is_misdirected(c, side, op->seq))
        hg_add_fact(finding, "wrong group",
                    "these callers are exactly communicator %s; was the call meant for it?",
                    hg_say_group(hg_subgroup_of(c->job, &side->ranks, used->group)).text);
}

static void add_side_facts(struct hg_finding *finding, const struct hg_poll *poll, uint64_t seq) {
    for (size_t i = 0; i < HG_MIN(poll->sides.count, MAX_SIDES_SHOWN); i++) {
        const struct hg_side *side = &poll->sides.items[poll->sides.count - 1 - i];
        if (i + 1 == MAX_SIDES_SHOWN)
            side = &poll->sides.items[0];
        hg_add_fact(finding, hg_say_ranks(&side->ranks).text, "%s",
                    hg_say_call(view_of(side)->member, hg_view_op(view_of(side), seq)).text);
    }
}

static struct hg_finding *describe(struct hg_case *c, const struct hg_poll *poll,
                                   const struct divergence *at, const struct hg_side *odd,
                                   const hg_ranks *culprits) {
    struct hg_lane_view *suspect = view_of(odd),
                        *usual = view_of(&poll->sides.items[odd == poll->sides.items]);
    const struct hg_op *theirs = hg_view_op(usual, at->seq), *its = hg_view_op(suspect, at->seq);
    struct hg_words group = hg_say_group(usual->member->group), who = hg_say_ranks(culprits);
    struct hg_shift shift = hg_find_shift(usual, suspect);
    bool one_sided = culprits->count && !hg_ranks_have(culprits, usual->member->rank->number);
    struct hg_finding *finding;
    if (at->old || !theirs || !its) {
        finding = hg_add_finding(c->report, HG_MISMATCH, HG_HIGH, "the history of %s on %s differs",
                                 who.text, group.text);
        hg_add_last_agreement_fact(finding, usual, suspect);
        hg_set_action(finding,
                      "Raise HANGAR_HISTORY, or look for a collective that only some ranks reach.");
        return finding;
    }
    int skipped = shift.by > 0 || hg_is_same_call(usual, suspect, at->seq)
                      ? 0
                      : hg_skip_by_habit(usual, suspect, at->seq);
    if (one_sided && skipped && (!shift.by || skipped <= -shift.by))
        shift = (struct hg_shift){at->seq, skipped, .earliest = at->seq};
    if (one_sided && shift.by)
        finding = hg_add_finding(
            c->report, HG_MISMATCH, HG_HIGH, "%s %s on %s", who.text,
            shift.by > 0 ? "skipped an operation" : "issued an extra operation", group.text);
    else if (one_sided)
        finding = hg_add_finding(c->report, HG_MISMATCH, HG_HIGH, "%s used another %s at %s on %s",
                                 who.text, difference(theirs, its), hg_say_op_name(theirs).text,
                                 group.text);
    else
        finding =
            hg_add_finding(c->report, HG_MISMATCH, HG_HIGH, "ranks disagree on the %s at %s on %s",
                           difference(theirs, its), hg_say_op_name(theirs).text, group.text);
    finding->group = usual->member->group;
    finding->op = *theirs;
    add_side_facts(finding, poll, at->seq);
    if (shift.by)
        hg_add_shift_facts(finding, &shift, usual, suspect);
    if (theirs->state == HG_COMPLETED || its->state == HG_COMPLETED)
        hg_add_fact(finding, "warning",
                    "it completed on some or all ranks, so results from there on may be corrupt");
    if (shift.by || theirs->kind != its->kind)
        hg_set_action(finding,
                      "Find the branch or loop bound that sends these ranks down different paths.");
    else
        hg_set_action(finding, "Make every rank pass the same %s to this call.",
                      difference(theirs, its));
    if (hg_is_p2p(its->kind) && !shift.by)
        hg_set_action(finding,
                      "Make the sender and the receiver agree on the %s. In an all-to-all, check "
                      "the split sizes.",
                      difference(theirs, its));
    if (theirs->graph || its->graph)
        hg_set_action(
            finding,
            "Make every rank replay the same CUDA graph: choose it by a size that all agree on.");
    if (one_sided && hg_is_collective(its->kind))
        add_wrong_group_fact(c, finding, odd, its);
    return finding;
}

static struct hg_finding *finding_to_join(const struct hg_case *c, const hg_ranks *culprits) {
    HG_EACH(finding, c->report->findings) {
        if (culprits->count && hg_ranks_include(&(*finding)->culprits, culprits))
            return *finding;
    }
    return c->report->findings.count >= MAX_FINDINGS ? c->report->findings.items[MAX_FINDINGS - 1]
                                                     : NULL;
}

static bool is_settled(const factions *all, const struct hg_poll *poll,
                       const struct divergence *at) {
    HG_EACH(faction, *all) {
        if (!faction->out && faction->view.lane.issued < at->seq)
            return false;
    }
    for (size_t i = 1; i < poll->sides.count; i++)
        if (i > MAX_SIDES_SHOWN ||
            !completed_in_step(view_of(&poll->sides.items[0]), view_of(&poll->sides.items[i]), at))
            return false;
    return true;
}

static bool has_same_traffic(const struct hg_poll *poll, const struct divergence *at) {
    const struct hg_op *usual = at->old ? NULL : hg_view_op(view_of(poll->sides.items), at->seq);
    HG_EACH(side, poll->sides) {
        const struct hg_op *op = usual ? hg_view_op(view_of(side), at->seq) : NULL;
        if (!op || !hg_is_same_call(view_of(poll->sides.items), view_of(side), at->seq) ||
            op->count != usual->count || hg_type_size(op->type) != hg_type_size(usual->type) ||
            (hg_has_root(op->kind) && op->peer != usual->peer))
            return false;
    }
    return true;
}

// False if the lane's remaining factions cannot be compared any further.
static bool hold_vote(struct hg_case *c, factions *all, const struct divergence *at,
                      size_t electorate) {
    struct hg_poll poll = {0};
    size_t votes = 0;
    HG_EACH(faction, *all) {
        uint64_t choice;
        if (faction->out || !stance_at(&faction->view, at, &choice))
            continue;
        votes += faction->ranks.count;
        HG_EACH(rank, faction->ranks)
            hg_poll_vote(&poll, choice, *rank, faction);
    }
    bool decided = hg_poll_close(&poll), full = votes >= electorate;
    if (poll.sides.count < 2) {
        hg_poll_free(&poll);
        return false;
    }
    const struct hg_side *odd = decided ? NULL : break_tie(c, &poll, at, full);
    hg_ranks culprits = {0};
    if (odd)
        hg_ranks_merge(&culprits, &odd->ranks);
    else if (decided || full)
        hg_poll_losers(&poll, &culprits);
    struct hg_finding *finding = finding_to_join(c, &culprits);
    if (!finding)
        finding = describe(c, &poll, at, odd ? odd : &poll.sides.items[1], &culprits);
    if (!decided && hg_is_collective(view_of(poll.sides.items)->kind))
        hg_limit_confidence(finding, culprits.count ? HG_MEDIUM : HG_LOW);
    hg_blame(c, finding, &culprits);
    struct hg_lane_view *one = view_of(&poll.sides.items[0]),
                        *other = view_of(&poll.sides.items[1]);
    if (at->old || !hg_is_same_call(one, other, at->seq) || hg_find_shift(one, other).by)
        hg_ranks_merge(&c->out_of_step, &culprits);

    const struct hg_lane_view *view = view_of(poll.sides.items);
    uint64_t lane = hg_lane_id(view->member, view->kind, view->peer);
    struct hg_dispute *dispute = NEW(struct hg_dispute, 1);
    *dispute =
        (struct hg_dispute){at->old ? 1 : at->seq, is_settled(all, &poll, at),
                            has_same_traffic(&poll, at), finding, hg_map_get(&c->disputes, lane)};
    hg_map_put(&c->disputes, lane, dispute);
    HG_EACH(faction, *all)
        faction->out |= hg_ranks_have(&culprits, faction->ranks.items[0]);
    free(culprits.items);
    hg_poll_free(&poll);
    return decided || odd;
}

static struct divergence earliest_divergence(factions *all) {
    struct faction *longest = NULL;
    HG_EACH(faction, *all) {
        if (!faction->out && (!longest || faction->view.lane.issued > longest->view.lane.issued))
            longest = faction;
    }
    struct divergence earliest = {0};
    HG_EACH(faction, *all) {
        struct divergence found = faction->out || faction == longest
                                      ? (struct divergence){0}
                                      : diverge(&longest->view, &faction->view);
        if (found.seq && (!earliest.seq || found.old > earliest.old ||
                          (found.old == earliest.old && found.seq < earliest.seq)))
            earliest = found;
    }
    return earliest;
}

static void compare_factions(struct hg_case *c, factions *all, size_t electorate) {
    uint64_t shortest = UINT64_MAX;
    HG_EACH(faction, *all) {
        struct hg_lane_view *view = &faction->view;
        uint64_t unseen = view->member->rank->evidence->sees.lifetime ? 0 : hg_view_first(view) - 1;
        shortest = HG_MIN(shortest, view->lane.issued - unseen);
    }
    struct divergence at = earliest_divergence(all);
    if (all->count && !at.seq)
        c->agreed += shortest;
    for (int round = 0; at.seq && round < MAX_ROUNDS; round++) {
        size_t before = c->blamed.count;
        if (!hold_vote(c, all, &at, electorate))
            break;
        electorate -= HG_MIN(electorate, c->blamed.count - before);
        at = earliest_divergence(all);
    }
    HG_EACH(faction, *all) {
        hg_view_free(&faction->view);
        free(faction->ranks.items);
    }
    free(all->items);
}

// The plugin alone sees less of a call than the wrappers do, so the two cannot be compared.
static bool are_comparable(const struct hg_member *a, const struct hg_member *b) {
    return a->rank->evidence->sees.arguments && b->rank->evidence->sees.arguments &&
           a->rank->evidence->source == b->rank->evidence->source &&
           !a->comm->origin == !b->comm->origin;
}

static void compare_collectives(struct hg_case *c, const struct hg_group *group) {
    struct hg_poll poll = {0};
    HG_EACH(entry, group->members) {
        const struct hg_member *member = *entry;
        if (are_comparable(member, group->members.items[0]))
            hg_poll_vote(&poll,
                         hg_mix(member->comm->collectives.issued, member->comm->collectives.hash),
                         member->rank->number, member);
    }
    hg_poll_close(&poll);
    factions all = {0};
    HG_EACH(side, poll.sides) {
        struct faction *faction = ADD(all);
        faction->view = hg_view_lane(side->example, HG_ALL_REDUCE, -1);
        hg_ranks_merge(&faction->ranks, &side->ranks);
        c->compared = true;
    }
    hg_poll_free(&poll);
    compare_factions(c, &all, (size_t)group->size);
}

static void compare_pair(struct hg_case *c, const struct hg_member *sender, int peer) {
    const struct hg_member *receiver = hg_seat_at(sender->group, peer).member;
    if (!receiver || !are_comparable(sender, receiver) || sender->comm->uncounted ||
        receiver->comm->uncounted)
        return;
    factions ends = {0};
    *ADD(ends) = (struct faction){hg_view_lane(sender, HG_SEND, peer)};
    *ADD(ends.items[0].ranks) = sender->rank->number;
    *ADD(ends) = (struct faction){hg_view_lane(receiver, HG_RECV, sender->comm->rank)};
    *ADD(ends.items[1].ranks) = receiver->rank->number;
    compare_factions(c, &ends, 2);
}

// Members that disagree on a communicator's size, or claim the same rank in it, never finish init.
static void compare_seats(struct hg_case *c, const struct hg_group *group) {
    struct hg_poll sizes = {0};
    hg_ranks culprits = {0};
    HG_EACH(member, group->members)
        hg_poll_vote(&sizes, (uint64_t)(*member)->comm->size, (*member)->rank->number, *member);
    hg_poll_close(&sizes);
    hg_poll_losers(&sizes, &culprits);
    bool sizes_differ = culprits.count > 0;
    HG_EACH(member, group->members) {
        const struct hg_member *holder = hg_seat_at(group, (*member)->comm->rank).member;
        if (!sizes_differ && holder && holder != *member && !(*member)->comm->ready_us &&
            (*member)->comm->phase != HG_READY) {
            *ADD(culprits) = holder->rank->number;
            *ADD(culprits) = (*member)->rank->number;
        }
    }
    hg_ranks_tidy(&culprits);
    const struct hg_member *example = group->members.items[0];
    if (culprits.count) {
        struct hg_finding *finding = hg_add_finding(
            c->report, HG_MISMATCH, HG_HIGH, "%s passed %s to the init of %s",
            hg_say_ranks(&culprits).text, sizes_differ ? "another size" : "the same rank",
            hg_say_group(group).text);
        HG_EACH(side, sizes.sides)
            hg_add_fact(finding, hg_say_ranks(&side->ranks).text, "size %" PRIu64, side->choice);
        hg_set_action(finding,
                      "Check how each process learns its rank and the communicator's size.");
        hg_blame(c, finding, &culprits);
        struct hg_dispute *dispute = NEW(struct hg_dispute, 1);
        uint64_t lane = hg_lane_id(example, example->comm->origin, -1);
        *dispute = (struct hg_dispute){.finding = finding, .next = hg_map_get(&c->disputes, lane)};
        hg_map_put(&c->disputes, lane, dispute);
    }
    free(culprits.items);
    hg_poll_free(&sizes);
}

void hg_find_mismatches(struct hg_case *c) {
    HG_EACH(group, c->job->groups) {
        compare_seats(c, *group);
        compare_collectives(c, *group);
    }
    HG_EACH(evidence, c->job->processes) {
        HG_EACH(peer, (*evidence)->snapshot.peers) {
            const struct hg_member *sender = hg_member_of(*evidence, peer->comm);
            if (sender && peer->sent.issued)
                compare_pair(c, sender, peer->peer);
        }
    }
}
