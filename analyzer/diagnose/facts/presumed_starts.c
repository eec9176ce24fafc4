#include "presumed_starts.h"

#include "fields.h"
#include "inspection_text.h"
#include "model/wide_launch.h"
#include "peer_traffic.h"
#include "proxy_records.h"
#include "support/json.h"
#include "waits.h"

// One member's active waits on a communicator.
struct launch {
    hg_waits waits;
    bool has_begun;
    bool lacks_peer; // for another operation, behind which these may rightly wait
    bool is_held;    // data waits for it, or its proxy does
    bool is_silent;  // nothing has come from it, which a dead link would explain too
};

typedef HG_ARRAY(struct launch) launches;

static const struct hg_rank *rank_of(const struct launch *launch) {
    return launch->waits.items[0]->member->rank;
}

// Whether every member that it needs has entered or finished it. Notes if one could not have
// finished without it.
static bool is_entered(const struct hg_facts *facts, const struct hg_wait *wait, bool *was_needed) {
    size_t needed = hg_count_needed(wait);
    for (size_t i = 0; i < needed; i++) {
        const struct hg_member *member = hg_needed_at(wait, i);
        struct hg_wait *theirs;
        enum hg_progress progress = hg_progress_of(facts, wait, member, &theirs);
        if (progress == HG_FINISHED)
            *was_needed |=
                wait->op.count && wait->op.kind != HG_RECV && !hg_has_root(wait->op.kind);
        else if (progress != HG_ISSUED || theirs->state != HG_ACTIVE)
            return false;
    }
    return needed == (hg_is_p2p(wait->op.kind) ? 1 : (size_t)wait->member->job_comm->size);
}

static launches find_launches(const struct hg_facts *facts, const struct hg_job_comm *job_comm) {
    launches found = {0};
    // All members of a collective have the same answer, which takes a look at each.
    const struct hg_wait *known = NULL;
    bool entered = false, was_needed = false;
    HG_EACH(member, job_comm->members) {
        struct launch launch = {0};
        HG_EACH(wait, hg_state_of(facts, (*member)->rank)->waits) {
            if (wait->member != *member || wait->state != HG_ACTIVE ||
                !hg_moves_data(wait->op.kind))
                continue;
            if (!known || hg_is_p2p(wait->op.kind) || wait->op.kind != known->op.kind ||
                wait->op.seq != known->op.seq) {
                was_needed = false;
                entered = is_entered(facts, known = wait, &was_needed);
            }
            launch.has_begun |= was_needed;
            launch.lacks_peer |= !entered;
            if (entered)
                *ADD(launch.waits) = wait;
        }
        if (launch.waits.count)
            *ADD(found) = launch;
    }
    return found;
}

static bool sends_first(const struct hg_op *op) {
    if (hg_has_root(op->kind) || hg_runs_as_p2p(op->kind))
        return false;
    return op->algorithm == HG_ALGO_RING;
}

// NCCL queues a channel's transfers in the order of the data, so the first send needs only the
// receives before it.
static bool could_take_first_step(const struct hg_facts *facts, struct hg_open_senders *open,
                                  const struct hg_wait *wait, struct hg_proxy_span own,
                                  int channel) {
    const struct hg_proxy_op *first = NULL;
    HG_EACH(proxy, own) {
        if ((*proxy)->channel == channel && (*proxy)->is_send &&
            (!first || (*proxy)->id < first->id))
            first = *proxy;
    }
    HG_EACH(proxy, own) {
        if ((*proxy)->channel == channel && (!first || (*proxy)->id < first->id) &&
            !hg_has_data_for_gpu(facts, open, wait, *proxy))
            return false;
    }
    return !first || hg_has_room_for_gpu(first);
}

static bool is_awaited_by_proxy(const struct hg_facts *facts, struct hg_open_senders *open,
                                const struct launch *launch, const struct hg_wait *wait,
                                bool has_only_proxies) {
    const struct hg_rank *rank = wait->member->rank;
    struct hg_proxy_span own = hg_transfers_of(facts, rank, wait->op.id, wait->op.id);
    // Where some peers are reached without a proxy, it may be waiting for those unseen.
    bool is_alone = launch->waits.count == 1 && !hg_kind_has(wait->op.kind, HG_PLANNED_AS_P2P);
    bool needs_nothing = sends_first(&wait->op) || hg_runs_as_p2p(wait->op.kind);
    if (!has_only_proxies && !(is_alone && needs_nothing))
        return false;
    HG_EACH(entry, own) {
        const struct hg_proxy_op *proxy = *entry;
        // It may leave data waiting for want of a node-mate's address. The counters show that.
        if (!proxy->is_send && !has_only_proxies && sends_first(&wait->op) &&
            wait->op.protocol == HG_PROTO_SIMPLE)
            continue;
        bool is_ready = proxy->is_send ? hg_has_room_for_gpu(proxy)
                                       : hg_has_data_for_gpu(facts, open, wait, proxy);
        uint64_t still_us =
            hg_elapsed(hg_moved_us(proxy, HG_STAGE_POST), hg_last_seen_us(rank->evidence));
        if (is_ready && still_us >= hg_overdue_us(facts, rank) &&
            (needs_nothing || could_take_first_step(facts, open, wait, own, proxy->channel)))
            return true;
    }
    return false;
}

static bool has_finished_a_transfer(const struct hg_facts *facts, const struct launch *launch) {
    const struct hg_op *first = &launch->waits.items[0]->op;
    struct hg_evidence *evidence = rank_of(launch)->evidence;
    enum hg_depth earlier = evidence->depth;
    HG_SCOPED struct hg_map ids = {0};
    HG_EACH(wait, launch->waits)
        hg_map_put(&ids, (*wait)->op.id, *wait);
    bool found = false;
    const struct hg_detail *detail = hg_evidence_detail(evidence, HG_HISTORY);
    HG_EACH(proxy, detail->proxy_history)
        found |= !proxy->owner && proxy->comm == first->comm && hg_map_get(&ids, proxy->op) &&
                 hg_was_moved_by_gpu(proxy);
    hg_job_forget(facts->job, evidence, earlier);
    return found;
}

static void ask_proxy(const struct hg_facts *facts, struct launch *launch, bool has_only_proxies) {
    const struct hg_rank *rank = rank_of(launch);
    struct hg_open_senders open = {0};
    HG_EACH(wait, launch->waits) {
        struct hg_proxy_span own = hg_transfers_of(facts, rank, (*wait)->op.id, (*wait)->op.id);
        HG_EACH(proxy, own)
            launch->has_begun |= hg_was_moved_by_gpu(*proxy);
    }
    // Records that were dropped, or are still packed, may hold its traces.
    bool is_complete =
        !hg_process_of(rank)->dropped_proxy && !hg_count_packed_transfers(rank->evidence);
    HG_EACH(wait, launch->waits) {
        if (is_complete && !launch->has_begun && !launch->is_held)
            launch->is_held = is_awaited_by_proxy(facts, &open, launch, *wait, has_only_proxies);
    }
    hg_close_senders(facts, &open);
    if (!launch->has_begun && hg_process_of(rank)->records_proxy &&
        launch->waits.items[0]->member->comm->nodes != 1)
        launch->has_begun = has_finished_a_transfer(facts, launch);
}

static bool has_one_rank_to_a_node(const struct hg_facts *facts,
                                   const struct hg_job_comm *job_comm) {
    uint32_t nodes = job_comm->members.items[0]->comm->nodes;
    HG_SCOPED struct hg_map hosts = {0};
    HG_EACH(member, job_comm->members)
        hg_map_put(&hosts, hg_host_key(facts, (*member)->rank), *member);
    return (nodes ? nodes : hosts.count) == (size_t)job_comm->size;
}

static bool has_unseen_start(const struct hg_wait *wait) {
    return wait->op.state == HG_ENQUEUED ? hg_has_stale_states(wait->member->rank->evidence)
                                         : wait->op.state == HG_STARTED && wait->op.start_presumed;
}

static bool is_in_doubt(const struct launch *launch) {
    return has_unseen_start(launch->waits.items[0]) && !launch->has_begun;
}

// Whether its replay has no kernel between the previous operation and this one, to be stuck in.
static bool has_nothing_before(const struct hg_facts *facts, const struct launch *launch) {
    struct hg_evidence *evidence = rank_of(launch)->evidence;
    enum hg_depth earlier = evidence->depth;
    struct json_object *streams = hg_parse_from_inspection(evidence, "streams");
    bool found = false;
    HG_EACH_JSON(stream, streams) {
        struct json_object *all = hg_json_get(stream, "launches"),
                           *count = hg_json_get(hg_json_at(all, 0), "kernel_count");
        found |=
            hg_hex_from_json(hg_json_get(stream, "stream")) == launch->waits.items[0]->op.stream &&
            !json_object_get_boolean(hg_json_get(stream, "may_wait")) && hg_json_length(all) == 1 &&
            count && !json_object_get_int64(count);
    }
    json_object_put(streams);
    hg_job_forget(facts->job, evidence, earlier);
    return found;
}

// One rank that has not begun would be in every group. If several could be, none is taken to.
static void choose_from_groups(const struct hg_facts *facts, const launches *all,
                               const struct hg_peer_traffic *traffic) {
    struct launch *chosen = NULL;
    size_t count = 0;
    HG_EACH(launch, *all) {
        if (is_in_doubt(launch) && (launch->is_held || launch->is_silent))
            return;
        if (is_in_doubt(launch) &&
            hg_ranks_have(&traffic->in_every_group, rank_of(launch)->number) &&
            !has_nothing_before(facts, launch)) {
            chosen = launch;
            count++;
        }
    }
    if (count == 1)
        chosen->is_silent = true;
}

static void ask_counters(struct hg_facts *facts, const launches *all) {
    HG_SCOPED hg_waits waits = {0};
    HG_EACH(launch, *all) {
        HG_EACH(wait, launch->waits)
            *ADD(waits) = *wait;
    }
    struct hg_peer_traffic traffic = hg_inspect_peer_traffic(facts, &waits);
    HG_SCOPED hg_ranks holders = {0};
    HG_EACH(hop, traffic.held)
        *ADD(holders) = hop->receiver->number;
    hg_ranks_sort_unique(&holders);
    size_t doubts = 0;
    HG_EACH(launch, *all) {
        launch->has_begun |=
            traffic.moving || hg_ranks_have(&traffic.begun, rank_of(launch)->number);
        doubts += is_in_doubt(launch);
    }
    // Data that is lost on its way keeps ranks from leaving traces.
    for (size_t i = 0; !traffic.lost.count && i < all->count; i++) {
        struct launch *launch = &all->items[i];
        int rank = rank_of(launch)->number;
        if (launch->lacks_peer)
            continue;
        launch->is_held |= hg_ranks_have(&holders, rank);
        launch->is_silent = hg_ranks_have(&traffic.silent, rank) ||
                            (doubts == 1 && !traffic.held.count && !traffic.owed.count &&
                             hg_ranks_have(&traffic.awaited, rank));
    }
    if (!traffic.lost.count)
        choose_from_groups(facts, all, &traffic);
    hg_peer_traffic_free(&traffic);
}

static void settle(const struct hg_facts *facts, const launches *all) {
    size_t silent = 0;
    HG_EACH(launch, *all)
        silent += is_in_doubt(launch) && launch->is_silent && !launch->is_held;
    HG_EACH(launch, *all) {
        // If nothing at all has moved, the links are as likely a cause as the GPUs.
        bool has_not_begun = launch->is_held || (launch->is_silent && silent < all->count);
        bool is_queued = is_in_doubt(launch) && has_not_begun;
        if (launch->has_begun && hg_is_somewhere_in_graph(facts, launch->waits.items[0]))
            continue;
        HG_EACH(entry, launch->waits) {
            struct hg_wait *wait = *entry;
            wait->op.start_presumed &= !launch->has_begun && !(is_queued && launch->is_held);
            wait->op.state = is_queued ? HG_ENQUEUED : wait->op.state;
            wait->state = is_queued ? HG_QUEUED : wait->state;
        }
    }
}

static void check_comm(struct hg_facts *facts, const struct hg_job_comm *job_comm) {
    HG_SCOPED launches all = find_launches(facts, job_comm);
    bool has_only_proxies = has_one_rank_to_a_node(facts, job_comm), is_open = false;
    HG_EACH(launch, all) {
        if (is_in_doubt(launch))
            ask_proxy(facts, launch, has_only_proxies);
        is_open |= is_in_doubt(launch) && !(launch->is_held && has_only_proxies);
    }
    if (is_open)
        ask_counters(facts, &all);
    settle(facts, &all);
    HG_EACH(launch, all)
        free(launch->waits.items);
}

void hg_check_presumed_starts(struct hg_facts *facts) {
    HG_SCOPED struct hg_map checked = {0};
    HG_EACH_RANK(rank, facts->job) {
        HG_EACH(wait, hg_state_of(facts, rank)->waits) {
            struct hg_job_comm *job_comm = wait->member->job_comm;
            if (!has_unseen_start(wait) || !wait->stuck || wait->state != HG_ACTIVE || !job_comm ||
                hg_map_get(&checked, (uintptr_t)job_comm))
                continue;
            hg_map_put(&checked, (uintptr_t)job_comm, job_comm);
            check_comm(facts, job_comm);
        }
    }
}
