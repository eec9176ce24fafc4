#include "kernel_waits.h"

#include "fields.h"
#include "inspection_text.h"
#include "launch_counts.h"
#include "outside.h"
#include "support/json.h"
#include "support/parallel.h"
#include "threads.h"
#include "waiting.h"
#include "waits.h"

static void read_candidate(struct hg_kernel_wait *kernel, struct json_object *launch) {
    struct hg_candidate *candidate = ADD(kernel->candidates);
    const char *name = hg_json_text(launch, "name");
    candidate->id = hg_hex_from_json(hg_json_get(launch, "id"));
    candidate->first = HG_MAX(hg_json_number(launch, "first"), 1);
    candidate->last = HG_MAX(hg_json_number(launch, "last"), candidate->first);
    candidate->is_replay = !name[0];
    if (name[0])
        *ADD(candidate->names) = hg_format("%s", name);
    HG_EACH_JSON(inner, hg_json_get(launch, "kernels")) {
        if (candidate->names.count < HG_MOST_CANDIDATES)
            *ADD(candidate->names) = hg_format("%s", json_object_get_string(inner));
    }
}

static void read_stream(const struct hg_facts *facts, struct hg_rank *rank,
                        struct json_object *stream) {
    struct hg_rank_state *state = hg_state_of(facts, rank);
    uint64_t since_us =
        hg_elapsed(hg_json_number(stream, "age_us"), rank->evidence->detail.inspected_us);
    uint64_t age_us = hg_elapsed(since_us, hg_last_seen_us(rank->evidence));
    if (age_us < HG_SHORTEST_STALL_US)
        return;
    struct hg_kernel_wait *kernel = *ADD(state->kernels) = NEW(struct hg_kernel_wait, 1);
    kernel->rank = rank;
    kernel->may_wait = json_object_get_boolean(hg_json_get(stream, "may_wait"));
    kernel->member = (struct hg_member){rank, NULL, &kernel->comm};
    kernel->wait =
        (struct hg_wait){.op = {.id = UINT64_MAX,
                                .stream = hg_hex_from_json(hg_json_get(stream, "stream")),
                                .thread = hg_usual_thread(rank),
                                .peer = -1,
                                .state = HG_STARTED,
                                .started_us = HG_MAX(since_us, 1)},
                         .member = &kernel->member,
                         .state = HG_ACTIVE,
                         .age_us = age_us,
                         .stuck = age_us >= state->stall_threshold_us,
                         .lasting = age_us >= state->proof_threshold_us,
                         .kernel = kernel};
    HG_EACH_JSON(launch, hg_json_get(stream, "launches")) {
        if (kernel->candidates.count < HG_MOST_CANDIDATES)
            read_candidate(kernel, launch);
    }
}

bool hg_is_on_stream_of(const struct hg_kernel_wait *kernel, const struct hg_wait *wait) {
    return wait->state != HG_UNISSUED && wait->op.state > HG_CALLED &&
           wait->op.stream == kernel->wait.op.stream;
}

// What the rank's NCCL operations say of one of its kernel waits.
struct relation {
    bool runs_elsewhere; // one runs on another stream
    bool runs_inside;    // one of the replay surely runs
    bool is_behind;      // one has yet to start on its stream, or may have
    bool is_queued;      // one has yet to start on any stream
};

static struct relation relation_of(const struct hg_rank_state *state,
                                   const struct hg_kernel_wait *kernel) {
    struct relation relation = {0};
    HG_EACH(wait, state->waits) {
        bool runs = wait->state == HG_ACTIVE && wait->op.state > HG_CALLED,
             is_own = hg_is_on_stream_of(kernel, wait);
        relation.runs_elsewhere |= runs && !is_own;
        relation.runs_inside |= runs && is_own && !wait->op.start_presumed;
        relation.is_behind |= is_own;
        relation.is_queued |= wait->state == HG_QUEUED;
    }
    return relation;
}

// A kernel may be meant to run for as long as the job, on a stream of its own.
static bool was_outlived_by(const struct hg_rank_state *state, const struct hg_kernel_wait *kernel,
                            uint64_t time_us) {
    return hg_elapsed(kernel->wait.op.started_us, time_us) >= state->stall_threshold_us;
}

const struct hg_candidate *hg_candidate_of(const struct hg_kernel_wait *kernel, uint64_t id) {
    HG_EACH(candidate, kernel->candidates) {
        if (candidate->id == id)
            return candidate;
    }
    return NULL;
}

int hg_compare_kernel_waits(const struct hg_kernel_wait *a, const struct hg_kernel_wait *b) {
    if (a->wait.age_us != b->wait.age_us)
        return HG_COMPARE(a->wait.age_us, b->wait.age_us);
    if (a->may_wait != b->may_wait)
        return HG_COMPARE(b->may_wait, a->may_wait);
    if (a->candidates.count != b->candidates.count)
        return HG_COMPARE(b->candidates.count, a->candidates.count);
    for (size_t i = 0; i < a->candidates.count; i++) {
        const struct hg_candidate *one = &a->candidates.items[i], *other = &b->candidates.items[i];
        if (one->id != other->id)
            return HG_COMPARE(one->id, other->id);
        if (one->first != other->first)
            return HG_COMPARE(one->first, other->first);
    }
    return 0;
}

bool hg_has_ended_before(const struct hg_kernel_wait *kernel) {
    HG_EACH(candidate, kernel->candidates) {
        if (candidate->first > 1)
            return true;
    }
    return false;
}

// A server's engine need not be the thread that made its communicators. But a thread on the side
// may also be there to wait for a kernel that never ends.
static bool is_awaited_by_thread(const struct hg_kernel_wait *kernel) {
    struct hg_thread_view view = hg_view_thread(kernel->rank, kernel->wait.op.thread);
    bool found = view.place >= HG_AWAITS_GPU;
    HG_EACH_JSON(thread, hg_json_get(view.inspection, "threads")) {
        found = found || (hg_json_get(thread, "python") && hg_has_ended_before(kernel) &&
                          hg_classify_thread(view.inspection, thread).place >= HG_AWAITS_GPU);
    }
    return found;
}

// A full launch queue blocks the thread that follows the streams, so that an enqueued operation
// might have started since. Not if the kernel before it had run for long by then.
static void queue_behind(struct hg_rank_state *state, const struct hg_kernel_wait *kernel) {
    uint64_t seen_for_us =
        hg_elapsed(kernel->wait.op.started_us, hg_process_of(kernel->rank)->gpu_polled_us);
    HG_EACH(wait, state->waits) {
        if (wait->op.state == HG_ENQUEUED && hg_is_on_stream_of(kernel, wait) &&
            !kernel->may_wait && !wait->op.graph && seen_for_us >= HG_SHORTEST_STALL_US)
            wait->state = HG_QUEUED;
    }
}

static void judge_kernel_waits(const struct hg_rank_state *state, const struct hg_rank *rank) {
    const struct hg_process *process = hg_process_of(rank);
    bool has_fresh = false, has_sure = false, is_still = hg_is_still_for_timeout(rank);
    uint64_t unworked_us = hg_elapsed(process->worked_us, hg_last_seen_us(rank->evidence));
    HG_EACH(kernel, state->kernels) {
        bool fresh = !was_outlived_by(state, *kernel, process->completed_us);
        has_fresh |= fresh;
        has_sure |= fresh && !(*kernel)->may_wait;
    }
    HG_EACH(entry, state->kernels) {
        struct hg_kernel_wait *kernel = *entry;
        struct relation ops = relation_of(state, kernel);
        kernel->is_outlived =
            was_outlived_by(state, kernel, process->completed_us) && !ops.is_behind;
        bool is_aside = kernel->is_outlived && (ops.runs_elsewhere || has_fresh || !is_still);
        kernel->is_believed = !ops.runs_inside && !is_aside &&
                              !(kernel->may_wait && (ops.runs_elsewhere || has_sure));
        // A rank may work for a while after a launch, and only then wait for it.
        bool has_stopped_since =
            is_still || (hg_has_ended_before(kernel) && unworked_us >= state->stall_threshold_us);
        bool has_worked = was_outlived_by(state, kernel, process->worked_us) && !has_stopped_since;
        kernel->blocks_rank =
            kernel->is_believed && (ops.is_behind || (ops.is_queued && !ops.runs_elsewhere) ||
                                    (!has_worked && is_awaited_by_thread(kernel)));
    }
}

static bool is_in_kernel(const struct hg_rank *rank) {
    uint64_t since_us = hg_process_of(rank)->in_kernel_us;
    return since_us &&
           hg_elapsed(since_us, hg_last_seen_us(rank->evidence)) >= HG_SHORTEST_STALL_US;
}

// Launches leave no mark in a dump's first line, so an older inspection holds only for a process
// that is known to have done nothing since.
static bool is_current(const struct hg_rank_state *state, const struct hg_rank *rank) {
    const struct hg_process *process = hg_process_of(rank);
    uint64_t inspected_us = hg_evidence_detail(rank->evidence, HG_STACKS)->inspected_us;
    return !hg_is_stale(inspected_us, hg_last_seen_us(rank->evidence)) ||
           (state->end != HG_ENDED_EARLY && inspected_us >= process->in_kernel_us &&
            inspected_us >= HG_MAX(process->progress_us, process->worked_us));
}

static void read_rank(const struct hg_facts *facts, struct hg_rank *rank) {
    struct hg_rank_state *state = hg_state_of(facts, rank);
    state->has_launches = true;
    if (state->superseded || !is_current(state, rank))
        return;
    hg_read_launch_counts(facts, rank);
    struct json_object *streams =
        is_in_kernel(rank) ? hg_parse_from_inspection(rank->evidence, "streams") : NULL;
    HG_EACH_JSON(stream, streams) {
        if (hg_is_device_of(rank, json_object_get_int(hg_json_get(stream, "device"))) &&
            state->kernels.count < HG_MOST_STREAMS)
            read_stream(facts, rank, stream);
    }
    json_object_put(streams);
    HG_EACH(kernel, state->kernels)
        queue_behind(state, *kernel);
    judge_kernel_waits(state, rank);
}

struct reading {
    const struct hg_facts *facts;
    HG_ARRAY(struct hg_rank *) firsts; // one rank of each process
};

static void read_process(void *context, size_t index) {
    const struct reading *work = context;
    struct hg_rank *first = work->firsts.items[index], *rank = first;
    enum hg_depth earlier = first->evidence->depth;
    do
        read_rank(work->facts, rank);
    while ((rank = rank->sibling) != first);
    hg_job_forget(work->facts->job, first->evidence, earlier);
}

bool hg_runs_stuck_operation(const struct hg_facts *facts, const struct hg_rank *rank) {
    const struct hg_rank_state *state = hg_state_of(facts, rank);
    HG_EACH(wait, state->waits) {
        if (wait->state == HG_ACTIVE && wait->op.state == HG_STARTED && wait->stuck)
            return state->sees_start && state->end != HG_ENDED_EARLY && !state->own_error;
    }
    return false;
}

static bool is_wanted(const struct hg_facts *facts, const struct hg_rank *rank,
                      enum hg_ranks_to_read which) {
    return which == HG_ALL_RANKS ||
           (is_in_kernel(rank) && (which == HG_IN_KERNEL || !hg_runs_stuck_operation(facts, rank)));
}

void hg_read_launches(struct hg_facts *facts, enum hg_ranks_to_read which) {
    struct reading work = {facts};
    HG_SCOPED struct hg_map listed = {0};
    HG_EACH_RANK(rank, facts->job) {
        if (rank->evidence && !hg_state_of(facts, rank)->has_launches &&
            is_wanted(facts, rank, which) && !hg_map_get(&listed, (uintptr_t)rank->evidence))
            hg_map_put(&listed, (uintptr_t)rank->evidence, *ADD(work.firsts) = rank);
    }
    hg_parallel(work.firsts.count, read_process, &work);
    free(work.firsts.items);
}

void hg_kernel_waits_free(hg_kernel_waits *kernels) {
    HG_EACH(kernel, *kernels) {
        HG_EACH(candidate, (*kernel)->candidates)
            hg_strings_free(&candidate->names);
        free((*kernel)->candidates.items);
        free(*kernel);
    }
    free(kernels->items);
}

const hg_kernel_waits *hg_kernel_waits_of(const struct hg_facts *facts,
                                          const struct hg_rank *rank) {
    static const hg_kernel_waits none;
    const struct hg_rank_state *state = hg_state_of(facts, rank);
    return state->superseded ? &none : &state->kernels;
}

static int weight_of(const struct hg_rank_state *state, const struct hg_kernel_wait *kernel) {
    return 8 * kernel->blocks_rank + 4 * kernel->is_believed +
           2 * relation_of(state, kernel).is_behind + !kernel->may_wait;
}

// Of equals the latest wins, since one that never ends was there before the hang.
struct hg_kernel_wait *hg_main_kernel(const struct hg_facts *facts, const struct hg_rank *rank) {
    const struct hg_rank_state *state = hg_state_of(facts, rank);
    struct hg_kernel_wait *best = NULL;
    HG_EACH(kernel, *hg_kernel_waits_of(facts, rank)) {
        int lead = best ? weight_of(state, *kernel) - weight_of(state, best) : 1;
        if (lead > 0 || (!lead && (*kernel)->wait.age_us < best->wait.age_us))
            best = *kernel;
    }
    return best;
}

struct hg_kernel_wait *hg_blocking_kernel(const struct hg_facts *facts,
                                          const struct hg_rank *rank) {
    struct hg_kernel_wait *kernel = hg_main_kernel(facts, rank);
    return kernel && kernel->blocks_rank ? kernel : NULL;
}
