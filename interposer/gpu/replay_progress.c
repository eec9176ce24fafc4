#include "replay_progress.h"

#include "device_comm.h"
#include "waiting.h"

#include <stdlib.h>

#define FIRST_READ_US (100 * HG_MS)
#define LONGEST_GAP_US (500 * HG_MS)

// An answer is one word: the sum of the counters in its lower half, and these.
#define IS_KNOWN (UINT64_C(1) << 32)
#define IS_BEGUN (UINT64_C(1) << 33) // some channel has finished its part of the next kernel

struct progress {
    uint32_t comm;
    uint64_t answer;
    uint64_t done_through; // the id of the latest operation whose work is all done
};

typedef HG_ARRAY(struct progress) progresses;

static struct hg_device_comm *device_comm_numbered(uint32_t number) {
    const struct hg_tracked *comm = hg_comm_numbered(number);
    return comm ? HG_LOAD(comm->device_comm) : NULL;
}

void hg_read_replay_progress(const struct hg_ring *ring) {
    static struct hg_channels channels;
    for (uint32_t i = 0; i < hg_comm_count(); i++) {
        const struct hg_tracked *comm = hg_comm_at(i);
        struct hg_device_comm *device = HG_LOAD(comm->device_comm);
        if (!device || !HG_SWAP(device->is_wanted, false))
            continue;
        uint64_t now_us = hg_ring_now(ring);
        struct hg_comm_view view = hg_view_of(comm);
        bool is_known = !hg_read_channels(&view, &channels);
        uint64_t answer =
            (uint32_t)channels.finished | IS_KNOWN | (channels.is_begun ? IS_BEGUN : 0);
        HG_STORE(device->answer, is_known ? answer : 0);
        HG_STORE(device->answered_us, now_us);
    }
}

static struct progress unknown;

static struct progress *progress_of(const progresses *all, uint32_t comm) {
    HG_EACH(progress, *all) {
        if (progress->comm == comm)
            return progress;
    }
    return &unknown;
}

// Gathers the answers for the replay's communicators, and asks for those that are missing.
static bool gather(const struct hg_ring *ring, const struct hg_mark *mark, progresses *all) {
    bool has_all = true;
    const struct hg_op_slot *slot;
    for (hg_ref ref = mark->first; (slot = hg_find_op(ring, ref)); ref = slot->next) {
        if (progress_of(all, slot->op.comm) != &unknown)
            continue;
        struct hg_device_comm *device = device_comm_numbered(slot->op.comm);
        struct progress *added = HG_PUSH(*all);
        bool is_answered = device && HG_LOAD(device->answered_us) >= mark->asked_us;
        if (added)
            *added = (struct progress){slot->op.comm, is_answered ? HG_LOAD(device->answer) : 0};
        if (device && !is_answered)
            HG_STORE(device->is_wanted, true);
        has_all &= !device || is_answered;
    }
    return has_all;
}

// How far the counters are past the operation's work, which is negative if they are short of it.
static int32_t lead_over(const struct hg_op_slot *slot, uint64_t answer) {
    return answer && slot->work ? (int32_t)((uint32_t)answer - slot->work) : -1;
}

// With proxies, the algorithm is told only as the graph is replayed.
static bool has_finished(const struct hg_op_slot *slot, uint64_t answer) {
    bool is_early = slot->is_counted_early || hg_splits_threads(HG_LOAD(slot->op.algorithm));
    return lead_over(slot, answer) >= is_early;
}

static void note_work(const struct hg_op_slot *slot) {
    struct hg_device_comm *device = slot->work ? device_comm_numbered(slot->op.comm) : NULL;
    if (device)
        hg_note_finished_work(device, slot->work);
}

void hg_note_replay_end(const struct hg_ring *ring, hg_ref first) {
    const struct hg_op_slot *slot = hg_find_op(ring, first), *next;
    for (; slot; slot = next) {
        next = hg_find_op(ring, HG_LOAD(slot->next));
        if (!next || next->op.comm != slot->op.comm || !next->work)
            note_work(slot);
    }
}

// Completes what is done, and takes it out of the chain, since its slot may be reused from then on.
// Symmetric-memory kernels count no work, so only a later operation shows that they have ended.
static void complete_finished(struct hg_ring *ring, struct hg_mark *mark, const progresses *all) {
    struct hg_op_slot *last = NULL, *slot;
    for (hg_ref ref = mark->first; (slot = hg_find_op(ring, ref)); ref = slot->next) {
        struct progress *progress = progress_of(all, slot->op.comm);
        if (has_finished(slot, progress->answer))
            progress->done_through = hg_ref_id(ref);
    }
    for (hg_ref ref = mark->first, next; (slot = hg_find_op(ring, ref)); ref = next) {
        next = slot->next;
        if (hg_ref_id(ref) > progress_of(all, slot->op.comm)->done_through) {
            last = slot;
            continue;
        }
        if (last)
            HG_STORE(last->next, next);
        else
            mark->first = next;
        note_work(slot);
        hg_record_state(ring, ref, HG_COMPLETED, hg_ring_now(ring));
    }
}

// An earlier reading may have failed, and left all to be presumed.
static void take_back_start(struct hg_op *op) {
    uint8_t started = HG_STARTED;
    if (HG_CLAIM(op->state, started, HG_ENQUEUED)) {
        HG_STORE(op->start_presumed, false);
        HG_STORE(op->started_us, 0);
    }
}

// The replay is in or before the first launch that the counters fall short of, or still in one that
// they have only just reached. Without `all`, it is taken to be at the first.
static uint32_t start_unfinished(struct hg_ring *ring, hg_ref first, const progresses *all) {
    struct hg_op_slot *slot;
    uint32_t place = HG_AFTER_LAST_CALL;
    uint64_t last_group = 0, now_us = hg_ring_now(ring);
    bool is_placed = true;
    for (hg_ref ref = first; (slot = hg_find_op(ring, ref)); ref = slot->next) {
        if (last_group && slot->op.group != last_group) {
            take_back_start(&slot->op);
            continue;
        }
        uint64_t answer = all && slot->work ? progress_of(all, slot->op.comm)->answer : 0;
        bool is_short = answer && lead_over(slot, answer) < 0;
        last_group = is_short || !all ? slot->op.group : 0;
        is_placed &= answer != 0;
        if (is_short)
            place = answer & IS_BEGUN ? HG_IN_NCCL_CALL : slot->graph_launch;
        HG_STORE(slot->op.start_presumed, !(answer & IS_BEGUN));
        hg_record_state(ring, ref, HG_STARTED, now_us);
    }
    return is_placed || place == HG_IN_NCCL_CALL ? place : HG_ANYWHERE;
}

bool hg_follow_replay(struct hg_ring *ring, struct hg_mark *mark, bool urgent) {
    uint64_t now_us = hg_ring_now(ring);
    if (!mark->reached_us) {
        mark->reached_us = now_us;
        mark->next_read_us = now_us + FIRST_READ_US;
        mark->asked_us = 0;
        start_unfinished(ring, mark->first, NULL);
    }
    if (!mark->asked_us && now_us < mark->next_read_us && !urgent)
        return false;
    mark->asked_us = mark->asked_us ? mark->asked_us : now_us;
    progresses all = {0};
    bool waits = !gather(ring, mark, &all) && !hg_is_stale(mark->asked_us, now_us);
    if (!waits) {
        complete_finished(ring, mark, &all);
        uint32_t place = start_unfinished(ring, mark->first, &all);
        if (mark->log)
            HG_STORE(mark->log->replay_place, place);
        mark->asked_us = 0;
        mark->next_read_us =
            now_us + HG_MIN(hg_elapsed(mark->reached_us, now_us) / 4, LONGEST_GAP_US);
    }
    free(all.items);
    return waits;
}
