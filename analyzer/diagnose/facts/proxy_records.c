#include "proxy_records.h"

#include "model/sequence_view.h"
#include "progress.h"
#include "search.h"
#include "signature.h"

#include <string.h>

static int compare_transfers(const void *left, const void *right) {
    const struct hg_proxy_op *a = *(const struct hg_proxy_op *const *)left,
                             *b = *(const struct hg_proxy_op *const *)right;
    if (a->op != b->op)
        return HG_COMPARE(a->op, b->op);
    return a->peer != b->peer ? HG_COMPARE(a->peer, b->peer) : HG_COMPARE(a->id, b->id);
}

// An all-to-all has too many to search through for each.
static struct hg_proxy_span between(const struct hg_facts *facts, const struct hg_rank *rank,
                                    const struct hg_proxy_op *first,
                                    const struct hg_proxy_op *last) {
    const hg_proxy_ops *records = &rank->evidence->snapshot.proxy;
    const struct hg_proxy_op **sorted = hg_state_of(facts, rank)->transfers;
    if (!sorted) {
        sorted = hg_state_of(facts, rank)->transfers =
            NEW(const struct hg_proxy_op *, records->count);
        for (size_t i = 0; i < records->count; i++)
            sorted[i] = &records->items[i];
        hg_sort(sorted, records->count, sizeof(struct hg_proxy_op *), compare_transfers);
    }
    size_t low = HG_LOWER_BOUND(i, records->count, compare_transfers(&sorted[i], &first) < 0);
    size_t end = HG_LOWER_BOUND(i, records->count, compare_transfers(&sorted[i], &last) <= 0);
    return (struct hg_proxy_span){sorted + low, HG_MAX(end, low) - low};
}

struct hg_proxy_span hg_transfers_of(const struct hg_facts *facts, const struct hg_rank *rank,
                                     uint64_t first, uint64_t last) {
    return between(facts, rank, &(struct hg_proxy_op){.op = first, .peer = INT_MIN},
                   &(struct hg_proxy_op){.id = UINT64_MAX, .op = last, .peer = INT_MAX});
}

struct hg_proxy_span hg_transfers_with(const struct hg_facts *facts, const struct hg_rank *rank,
                                       uint64_t op_id, int peer) {
    return between(facts, rank, &(struct hg_proxy_op){.op = op_id, .peer = peer},
                   &(struct hg_proxy_op){.id = UINT64_MAX, .op = op_id, .peer = peer});
}

const struct hg_rank *hg_carrier_of(const struct hg_facts *facts, const struct hg_rank *owner,
                                    const struct hg_proxy_op *proxy) {
    const struct hg_job *job = facts->job;
    bool carried = proxy->carrier && proxy->carrier <= (uint32_t)job->rank_count &&
                   job->ranks[proxy->carrier - 1].evidence;
    return carried ? &job->ranks[proxy->carrier - 1] : owner;
}

uint64_t hg_moved_us(const struct hg_proxy_op *proxy, enum hg_stage from) {
    uint64_t latest = 0;
    for (int stage = from; stage < HG_STAGES; stage++)
        latest = HG_MAX(latest, proxy->stage_us[stage]);
    return latest;
}

uint64_t hg_host_key(const struct hg_facts *facts, const struct hg_rank *rank) {
    struct hg_rank_state *state = hg_state_of(facts, rank);
    if (!state->host_key) {
        struct hg_words host = hg_say_host(rank);
        state->host_key = hg_hash_text(0, host.text) | 1;
    }
    return state->host_key;
}

bool hg_uses_collnet(const struct hg_wait *wait) {
    uint8_t algorithm = wait->op.algorithm;
    return algorithm == HG_ALGO_COLLNET_DIRECT || algorithm == HG_ALGO_COLLNET_CHAIN ||
           (algorithm == HG_ALGO_NVLS && wait->member->comm->nodes > 1);
}

static void replace_oldest(const struct hg_facts *facts, struct hg_open_senders *open,
                           struct hg_evidence *opened) {
    struct hg_evidence **place = &open->evidence[open->count++ % HG_COUNT(open->evidence)];
    if (*place)
        hg_job_forget(facts->job, *place, HG_SNAPSHOT);
    *place = opened;
}

static const struct hg_detail *history_of(const struct hg_facts *facts,
                                          struct hg_open_senders *open,
                                          const struct hg_rank *sender) {
    if (sender->evidence->depth == HG_SNAPSHOT)
        replace_oldest(facts, open, sender->evidence);
    return hg_evidence_detail(sender->evidence, HG_HISTORY);
}

void hg_close_senders(const struct hg_facts *facts, struct hg_open_senders *open) {
    for (size_t i = 0; i < HG_COUNT(open->evidence); i++)
        replace_oldest(facts, open, NULL);
}

const struct hg_op *hg_find_sent_op(const struct hg_facts *facts, struct hg_open_senders *open,
                                    const struct hg_rank *sender, uint64_t op_id) {
    const hg_ops *ops = &history_of(facts, open, sender)->history;
    size_t at = HG_LOWER_BOUND(i, ops->count, ops->items[i].id < op_id);
    return at < ops->count && ops->items[at].id == op_id ? &ops->items[at] : NULL;
}

// The id that the sender has for the operation, or 0.
static uint64_t find_sending_op(const struct hg_facts *facts, struct hg_open_senders *open,
                                const struct hg_wait *receive, const struct hg_member *sender) {
    struct hg_wait *theirs;
    enum hg_progress progress = hg_progress_of(facts, receive, sender, &theirs);
    if (progress != HG_FINISHED)
        return progress == HG_ISSUED && theirs->op.seq == receive->op.seq ? theirs->op.id : 0;
    history_of(facts, open, sender->rank);
    struct hg_sequence_view view =
        hg_view_sequence(sender, hg_is_p2p(receive->op.kind) ? HG_SEND : receive->op.kind,
                         receive->member->comm->rank);
    const struct hg_op *op = hg_view_op(&view, receive->op.seq);
    uint64_t op_id = op ? op->id : 0;
    hg_view_free(&view);
    return op_id;
}

static void consider_send(const struct hg_proxy_op *proxy, int channel, struct hg_proxy_op *sent) {
    if (proxy->is_send && proxy->channel == channel && (!sent->is_send || sent->finished))
        *sent = *proxy;
}

// A history also holds what the rank has carried for others.
static bool is_own(const struct hg_rank *rank, const struct hg_proxy_op *proxy) {
    return !proxy->owner &&
           (proxy->comm || proxy->pid <= 0 || proxy->pid == hg_process_of(rank)->pid);
}

bool hg_find_sending_end(const struct hg_facts *facts, struct hg_open_senders *open,
                         const struct hg_wait *receive, const struct hg_proxy_op *received,
                         struct hg_proxy_op *sent) {
    const struct hg_member *sender =
        hg_comm_slot_at(receive->member->job_comm, received->peer).member;
    *sent = (struct hg_proxy_op){0};
    uint64_t op_id = sender && !hg_state_of(facts, sender->rank)->outdated
                         ? find_sending_op(facts, open, receive, sender)
                         : 0;
    if (!op_id)
        return false;
    int peer = receive->member->comm->rank;
    struct hg_proxy_span under_way = hg_transfers_with(facts, sender->rank, op_id, peer);
    HG_EACH(proxy, under_way)
        consider_send(*proxy, received->channel, sent);
    if (sent->is_send)
        return true;
    // A socket takes a small message whole, so the sender may think that it has long finished.
    const struct hg_detail *detail = history_of(facts, open, sender->rank);
    HG_EACH(proxy, detail->proxy_history) {
        if (proxy->op == op_id && proxy->peer == peer && is_own(sender->rank, proxy))
            consider_send(proxy, received->channel, sent);
    }
    return sent->is_send;
}

bool hg_has_carried_all(const struct hg_facts *facts, struct hg_open_senders *open,
                        const struct hg_wait *receive, const struct hg_proxy_op *received,
                        const struct hg_rank *carrier, uint64_t begun_us) {
    const struct hg_job_comm *job_comm = receive->member->job_comm;
    const struct hg_member *sender = hg_comm_slot_at(job_comm, received->peer).member,
                           *own = hg_member_in(carrier, job_comm);
    uint64_t op_id = sender && own ? find_sending_op(facts, open, receive, sender) : 0;
    bool is_unseen = !sender || hg_state_of(facts, sender->rank)->outdated;
    if (!own || (!op_id && !is_unseen))
        return false;
    const struct hg_detail *detail = history_of(facts, open, carrier);
    HG_EACH(proxy, detail->proxy_history) {
        bool is_senders = proxy->owner ? proxy->owner == (uint32_t)received->peer + 1 &&
                                             proxy->comm == own->comm->number
                                       : sender && proxy->pid == hg_process_of(sender->rank)->pid &&
                                             is_own(carrier, proxy) == (own == sender);
        if (is_senders && proxy->finished && proxy->is_send &&
            (op_id ? proxy->op == op_id : proxy->stage_us[HG_STAGE_SEND] >= begun_us) &&
            proxy->peer == receive->member->comm->rank && proxy->channel == received->channel)
            return true;
    }
    return false;
}

bool hg_sends_by_itself(const struct hg_facts *facts, struct hg_open_senders *open,
                        const struct hg_member *sender, int peer) {
    const struct hg_detail *detail = history_of(facts, open, sender->rank);
    HG_EACH(proxy, detail->proxy_history) {
        if (!proxy->is_send || proxy->peer != peer || !is_own(sender->rank, proxy) ||
            hg_carrier_of(facts, sender->rank, proxy) != sender->rank)
            continue;
        const struct hg_op *op = hg_find_sent_op(facts, open, sender->rank, proxy->op);
        if (op && op->comm == sender->comm->number && hg_runs_as_p2p(op->kind))
            return true;
    }
    return false;
}

bool hg_has_received_all(const struct hg_facts *facts, struct hg_open_senders *open,
                         const struct hg_wait *receive, int peer, int channel) {
    const struct hg_rank *rank = receive->member->rank;
    struct hg_proxy_span under_way = hg_transfers_with(facts, rank, receive->op.id, peer);
    HG_EACH(proxy, under_way) {
        if (!(*proxy)->is_send && (*proxy)->channel == channel)
            return false;
    }
    const struct hg_detail *detail = history_of(facts, open, rank);
    HG_EACH(proxy, detail->proxy_history) {
        if (proxy->finished && !proxy->is_send && proxy->op == receive->op.id &&
            proxy->peer == peer && proxy->channel == channel)
            return true;
    }
    return false;
}

// On EFA an LL or LL128 receive completes before its data has come, so only the sender can tell.
bool hg_has_data_for_gpu(const struct hg_facts *facts, struct hg_open_senders *open,
                         const struct hg_wait *wait, const struct hg_proxy_op *received) {
    uint32_t consumed = received->steps_at[HG_STAGE_DONE];
    if (received->steps_at[HG_STAGE_SEND] <= consumed)
        return false;
    if (wait->op.protocol == HG_PROTO_SIMPLE)
        return true;
    struct hg_proxy_op sent;
    if (hg_find_sending_end(facts, open, wait, received, &sent))
        return sent.steps_at[HG_STAGE_DONE] > consumed;
    const struct hg_rank *sender = hg_comm_slot_at(wait->member->job_comm, received->peer).rank;
    HG_EACH(mate, wait->member->job_comm->members) {
        if (sender && hg_host_key(facts, (*mate)->rank) == hg_host_key(facts, sender) &&
            hg_has_carried_all(facts, open, wait, received, (*mate)->rank, UINT64_MAX))
            return true;
    }
    return false;
}
