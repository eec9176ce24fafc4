// Data that has stopped between GPUs, by NCCL's counters in their memory.
#include "wording.h"

#include <inttypes.h>

static struct hg_words say_fault(const struct hg_stalled_hop *hop) {
    uint64_t next = hop->through + 1;
    switch (hop->fault) {
    case HG_DATA_LOST: return hg_words("step %" PRIu64 " was sent, and never arrived", next);
    case HG_CREDIT_LOST:
        return hg_words("step %" PRIu64 " was consumed, and the sender was never told", next);
    case HG_DATA_HELD: return hg_words("step %" PRIu64 " has arrived, and is not taken", next);
    default: return hg_words("step %" PRIu64 " is due, and has not arrived", next);
    }
}

static bool is_same_link(const struct hg_stalled_hop *a, const struct hg_stalled_hop *b) {
    return a->sender == b->sender && a->receiver == b->receiver && a->fault == b->fault;
}

// One line to a link, with the step of its first channel.
static void add_hop_facts(struct hg_finding *finding, const hg_stalled_hops *hops) {
    size_t links = 0;
    for (size_t start = 0, end = 0; start < hops->count; start = end) {
        const struct hg_stalled_hop *hop = &hops->items[start];
        HG_SCOPED hg_ranks channels = {0};
        for (; end < hops->count && is_same_link(hop, &hops->items[end]); end++)
            *ADD(channels) = hops->items[end].channel;
        hg_ranks_sort_unique(&channels);
        if (links++ < HG_LINKS_SHOWN)
            hg_add_fact(finding, start ? "" : "link", "rank %d on %s to rank %d on %s, %s %s: %s",
                        hop->sender->number, hg_say_host(hop->sender).text, hop->receiver->number,
                        hg_say_host(hop->receiver).text,
                        hg_plural(channels.count, "channel", "channels"),
                        hg_say_numbers(&channels).text, say_fault(hop).text);
    }
    if (links > HG_LINKS_SHOWN)
        hg_add_fact(finding, "", "and %zu more", links - HG_LINKS_SHOWN);
}

static bool is_still_in(const struct hg_diagnosis *d, const struct hg_rank *rank,
                        const struct hg_wait *stuck) {
    HG_EACH(wait, hg_state_of(d->facts, rank)->waits) {
        // Links of other communicators may be in the finding too.
        if (wait->member->job_comm != stuck->member->job_comm ||
            (hg_is_p2p(stuck->op.kind)
                 ? hg_is_p2p(wait->op.kind)
                 : wait->op.kind == stuck->op.kind && wait->op.seq <= stuck->op.seq))
            return true;
    }
    return false;
}

static void add_culprit_facts(const struct hg_diagnosis *d, struct hg_finding *finding,
                              const char *state) {
    for (size_t i = 0; i < HG_MIN(finding->culprits.count, HG_RANKS_SHOWN); i++) {
        const struct hg_rank *rank = &d->job->ranks[finding->culprits.items[i]];
        hg_add_rank_fact(finding, rank,
                         is_still_in(d, rank, finding->stuck) ? state : "has finished its part");
    }
}

void hg_word_peer_links(const struct hg_diagnosis *d, struct hg_finding *finding) {
    const hg_stalled_hops *hops = &((const struct hg_peer_links_detail *)finding->detail)->hops;
    const struct hg_stalled_hop *first = hops->items;
    struct hg_words ends = hg_say_ranks(&finding->culprits);
    bool one_way = true, one_pair = true;
    HG_EACH(hop, *hops) {
        bool along = hop->sender == first->sender && hop->receiver == first->receiver;
        one_way &= along;
        one_pair &= along || (hop->sender == first->receiver && hop->receiver == first->sender);
    }
    if (one_pair)
        hg_set_summary(finding, "data has stopped on the peer link %s rank %d %s rank %d",
                       one_way ? "from" : "between", first->sender->number, one_way ? "to" : "and",
                       first->receiver->number);
    else
        hg_set_summary(finding, "data has stopped on the peer links of %s", ends.text);
    hg_name_link_hosts(d, finding);
    add_hop_facts(finding, hops);
    add_culprit_facts(d, finding, "is in the operation");
    if (first->fault == HG_PAIR_IDLE)
        hg_add_fact(finding, "unsure", "one of the two directions may have finished");
    if (first->fault > HG_CREDIT_LOST || finding->culprits.count == 1)
        hg_add_fact(finding, first->fault == HG_PAIR_IDLE ? "" : "unsure",
                    "a dead link cannot be told here from a stopped GPU at its end");
    hg_add_stuck_fact(finding);
    hg_set_action(finding,
                  "Check the NVLinks, NVSwitches and PCIe path of the %s of %s, and look for Xid "
                  "errors in the kernel log.",
                  hg_plural(finding->culprits.count, "GPU", "GPUs"), ends.text);
}

void hg_word_stopped_gpu(const struct hg_diagnosis *d, struct hg_finding *finding) {
    const struct hg_stalled_hop *hop =
        ((const struct hg_peer_links_detail *)finding->detail)->hops.items;
    struct hg_words ranks = hg_say_ranks(&finding->culprits);
    hg_set_summary(finding, "the %s of %s %s stopped in %s",
                   hg_plural(finding->culprits.count, "GPU", "GPUs"), ranks.text,
                   hg_plural(finding->culprits.count, "has", "have"),
                   hg_say_op_name(&finding->op).text);
    add_culprit_facts(d, finding, "has data waiting and room to send, and does neither");
    hg_add_fact(finding, "waiting", "data from rank %d for rank %d, on channel %d",
                hop->sender->number, hop->receiver->number, hop->channel);
    hg_add_fact(finding, "unsure",
                "a stopped GPU cannot be told here from a dead link at that GPU");
    hg_add_stuck_fact(finding);
    hg_set_action(finding,
                  "On %s, look for Xid errors in the kernel log, and for another kernel that keeps "
                  "NCCL's from running.",
                  ranks.text);
}

void hg_word_channels_behind(const struct hg_diagnosis *d, struct hg_finding *finding) {
    struct hg_words ranks = hg_say_ranks(&finding->culprits);
    hg_set_summary(finding, "%s %s behind on channels of %s that the other ranks have finished",
                   ranks.text, hg_plural(finding->culprits.count, "is", "are"),
                   hg_say_op_name(&finding->op).text);
    add_culprit_facts(d, finding, "has not finished its part");
    hg_add_fact(finding, "link", "none can be named: only rings, trees and sends are followed");
    hg_add_fact(finding, "unsure", "a dead link cannot be told here from a stopped GPU at its end");
    hg_add_stuck_fact(finding);
    hg_set_action(finding,
                  "Check the GPUs, NVLinks and NVSwitches of %s. With NCCL_ALGO=Ring,Tree a dead "
                  "link would be named.",
                  ranks.text);
}
