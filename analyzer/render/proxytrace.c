#include "proxytrace.h"

#include "phrases.h"
#include "signature.h"
#include "support/safe_text.h"

#include <inttypes.h>
#include <string.h>

enum {
    UNKNOWN = -1,
    WINDOW_STEPS = 8,
};

static struct hg_words say(int64_t number) {
    return number == UNKNOWN ? hg_words("?") : hg_words("%" PRId64, number);
}

static int function_of(const struct hg_op *op) {
    static const int functions[] = {
        [HG_KIND_UNKNOWN] = UNKNOWN, [HG_BROADCAST] = 0,  [HG_REDUCE] = 1, [HG_ALL_GATHER] = 2,
        [HG_REDUCE_SCATTER] = 3,     [HG_ALL_REDUCE] = 4, [HG_SEND] = 6,   [HG_RECV] = 7,
        [HG_ALL_TO_ALL] = 8,         [HG_SCATTER] = 9,    [HG_GATHER] = 10};
    return op->kind < HG_COUNT(functions) ? functions[op->kind] : UNKNOWN;
}

static int pattern_of(const struct hg_op *op) {
    enum {
        RING,
        RING_TWICE,
        PIPELINE_FROM,
        PIPELINE_TO,
        TREE_UP_DOWN = 6,
        SEND = 13,
        RECV
    };
    if (hg_is_p2p(op->kind))
        return op->kind == HG_SEND ? SEND : RECV;
    if (op->algorithm == HG_ALGO_TREE)
        return TREE_UP_DOWN;
    if (op->algorithm != HG_ALGO_RING)
        return UNKNOWN;
    return op->kind == HG_ALL_REDUCE  ? RING_TWICE
           : op->kind == HG_BROADCAST ? PIPELINE_FROM
           : op->kind == HG_REDUCE    ? PIPELINE_TO
                                      : RING;
}

static const char *status_of(const struct hg_proxy_op *proxy) {
    const uint32_t *at = proxy->steps_at, posted = at[HG_STAGE_POST], sent = at[HG_STAGE_SEND],
                   done = at[HG_STAGE_DONE];
    if (posted < at[HG_STAGE_CREATE] && posted < done + WINDOW_STEPS)
        return "POSTING";
    if (proxy->is_send)
        return sent < posted ? "WAITING_GPU" : done < sent ? "SENDING" : "DONE";
    if (at[HG_STAGE_RECV] < HG_MAX(posted, sent))
        return "RECEIVING";
    return sent < at[HG_STAGE_RECV] ? "FLUSHING" : done < sent ? "WAITING_GPU" : "DONE";
}

static const struct hg_op *find_op(const hg_ops *ops, uint64_t id) {
    return ops->count ? bsearch(&(struct hg_op){.id = id}, ops->items, ops->count,
                                sizeof *ops->items, hg_compare_op_ids)
                      : NULL;
}

static void print_line(FILE *out, const struct hg_evidence *evidence,
                       const struct hg_proxy_op *proxy) {
    const struct hg_comm *comm = hg_snapshot_comm(&evidence->snapshot, proxy->comm);
    const struct hg_op *op = comm ? find_op(&evidence->detail.history, proxy->op) : NULL;
    op = op ? op : &(const struct hg_op){0};
    const uint32_t *at = proxy->steps_at;
    uint64_t last_us = hg_transfer_progress_us(proxy),
             bytes = hg_is_p2p(op->kind) ? op->count * hg_type_size(op->type) : 0;
    fprintf(out,
            "createT:%" PRIu64 ", lastT:%" PRIu64 ", postT:%" PRIu64 ", sendT:%" PRIu64
            ", cntNm:?, ",
            proxy->stage_us[HG_STAGE_CREATE] / HG_MS, last_us / HG_MS,
            proxy->is_send ? proxy->stage_us[HG_STAGE_POST] / HG_MS : 0,
            proxy->is_send ? proxy->stage_us[HG_STAGE_SEND] / HG_MS : 0);
    fprintf(out, "<%s:%s:%" PRIu64 ">, ",
            comm ? hg_words("%" PRIu64, comm->library_hash ? comm->library_hash : comm->id).text
                 : "?",
            say((int64_t)(op->seq - 1)).text, proxy->id);
    fprintf(out, "[fu,pr,pa,tb,ck]:%s,%s,%s,%s,%" PRIu32 ", %s->%d(%c), chan:%d, status:%s, ",
            say(function_of(op)).text, say(op->protocol - 1).text, say(pattern_of(op)).text,
            say(bytes ? (int64_t)(uint32_t)bytes : UNKNOWN).text, proxy->chunk_bytes,
            say(comm ? comm->rank : UNKNOWN).text, proxy->peer, proxy->is_send ? 'S' : 'R',
            proxy->channel, status_of(proxy));
    fprintf(out,
            "ns:%" PRIu32 ", nb:?, po:%" PRIu32 ", ke:%" PRIu32
            ", tail/h:?, recvT:?, connSz/h:?, trans:%" PRIu32 ", flushed:%s, recvd:%" PRIu32
            ", done:%" PRIu32 "\n",
            at[HG_STAGE_CREATE], at[HG_STAGE_POST], proxy->is_send ? at[HG_STAGE_RECV] : 0,
            at[HG_STAGE_SEND], proxy->is_send ? "0" : "?", proxy->is_send ? 0 : at[HG_STAGE_RECV],
            at[HG_STAGE_DONE]);
}

void hg_render_proxytrace(FILE *out, struct hg_evidence *evidence, size_t finished) {
    const struct hg_process *process = &evidence->snapshot.process;
    const hg_proxy_ops *history = &hg_evidence_detail(evidence, HG_HISTORY)->proxy_history;
    if (process->rank >= 0)
        fprintf(out, "[rank%d]: ", process->rank);
    if (process->host[0])
        fprintf(out, "%s:%d:%d [0] ", hg_say_safely(process->host).text, process->pid,
                process->pid);
    fprintf(out, "commDump for all active ops, from Hangar. A ? is a field that it cannot know.\n");
    size_t first = history->count;
    while (first > 0 && finished > 0)
        finished -= history->items[--first].finished != 0;
    for (size_t i = first; i < history->count; i++)
        if (history->items[i].finished)
            print_line(out, evidence, &history->items[i]);
    HG_EACH(proxy, evidence->snapshot.proxy)
        print_line(out, evidence, proxy);
}
