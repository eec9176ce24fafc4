#include "waits.h"

#include "passed_waits.h"
#include "signature.h"
#include "support/parallel.h"
#include "verification.h"
#include "waiting.h"

static uint64_t stall_threshold_of(const struct hg_snapshot *snapshot) {
    const struct hg_process *process = &snapshot->process;
    // Its peers have had no reason to dump, so their silence must not count before a stall does.
    if (snapshot->trigger == HG_ON_CORRUPTION && process->timeout_us)
        return process->timeout_us;
    uint64_t unusual = HG_MAX(HG_SHORTEST_STALL_US, HG_UNUSUAL_WAIT * process->long_wait_us);
    return process->timeout_us ? HG_MIN(unusual, hg_most_of_timeout(process)) : unusual;
}

// One that failed or was aborted is taken as it was until then.
static uint64_t waiting_since(const struct hg_process *process, const struct hg_op *op) {
    struct hg_op open = *op;
    open.outcome = HG_NO_OUTCOME;
    bool moved_before_end = !op->ended_us || process->completed_us < op->ended_us;
    return hg_op_waiting_since(&open, moved_before_end ? process->completed_us : 0);
}

uint64_t hg_wait_began_us(const struct hg_wait *wait) {
    const struct hg_rank *rank = wait->member->rank;
    return hg_job_time(rank, waiting_since(hg_process_of(rank), &wait->op));
}

bool hg_is_past_timeout(const struct hg_wait *wait) {
    return wait->age_us >= hg_most_of_timeout(hg_process_of(wait->member->rank));
}

// Where operations run on the host, that shows only in the lack of an algorithm.
bool hg_is_in_call(const struct hg_wait *wait) {
    const struct hg_process *process = hg_process_of(wait->member->rank);
    bool runs_on_host = process->plugin_version && !process->gpu_polled_us && wait->op.count;
    return (wait->op.state == HG_CALLED || runs_on_host) && !wait->op.channels;
}

bool hg_is_somewhere_in_graph(const struct hg_facts *facts, const struct hg_wait *wait) {
    HG_EACH(later, hg_state_of(facts, wait->member->rank)->waits) {
        if (later->behind == wait && (later->op.graph || later->op.start_presumed) &&
            later->op.state == HG_STARTED && later->op.stream == wait->op.stream)
            return true;
    }
    return false;
}

bool hg_has_stale_states(const struct hg_evidence *evidence) {
    return hg_gpu_states_are_stale(&evidence->snapshot.process, hg_last_seen_us(evidence));
}

bool hg_is_quiet(const struct hg_facts *facts, const struct hg_rank *rank) {
    const struct hg_rank_state *state = hg_state_of(facts, rank);
    uint64_t idle_us =
        hg_elapsed(hg_process_of(rank)->progress_us, hg_last_seen_us(rank->evidence));
    return !rank->evidence->sees.ages || state->came_late ||
           idle_us >= state->stall_threshold_us / 2;
}

bool hg_has_stuck_wait(const struct hg_rank_state *state) {
    HG_EACH(wait, state->waits) {
        if (wait->stuck)
            return true;
    }
    return false;
}

bool hg_is_tearing_down(const struct hg_rank_state *state) {
    HG_EACH(wait, state->waits) {
        if (wait->op.kind == HG_FINALIZE || wait->op.kind == HG_DESTROY)
            return true;
    }
    return false;
}

bool hg_has_unfollowed_work(const struct hg_rank *rank) {
    HG_EACH(member, rank->members) {
        if ((*member)->comm->untracked && (*member)->comm->phase == HG_READY)
            return true;
    }
    return false;
}

// A fault-tolerant job aborts or shrinks and goes on. What failed before that is history.
static bool has_recovered_since(const struct hg_process *process, uint64_t id, uint64_t time_us) {
    return process->last_completed > id && process->completed_us > time_us;
}

static void add_wait(struct hg_facts *facts, struct hg_member *member, const struct hg_op *op) {
    const struct hg_evidence *evidence = member->rank->evidence;
    struct hg_rank_state *state = hg_state_of(facts, member->rank);
    struct hg_wait *wait = ADD(state->waits);
    *wait = (struct hg_wait){.op = *op, .member = member};
    wait->age_us = hg_elapsed(waiting_since(&evidence->snapshot.process, op),
                              op->ended_us ? op->ended_us : hg_last_seen_us(evidence));
    wait->stuck = !evidence->sees.ages || wait->age_us >= state->stall_threshold_us;
    wait->lasting = wait->stuck || wait->age_us >= state->proof_threshold_us;
    if (!state->error && op->outcome == HG_FAILED)
        state->error = op->result;
}

static void add_recorded_waits(void *context, size_t index) {
    struct hg_facts *facts = context;
    struct hg_evidence *evidence = facts->job->processes.items[index];
    const struct hg_process *process = &evidence->snapshot.process;
    HG_EACH(op, evidence->snapshot.pending) {
        struct hg_member *member = hg_member_of(evidence, op->comm);
        bool history = op->outcome && has_recovered_since(process, op->id, op->ended_us);
        if (member && hg_op_is_unfinished(op) && !history)
            add_wait(facts, member, op);
    }
    for (size_t i = 0; i < evidence->snapshot.comms.count; i++) {
        const struct hg_member *member = &evidence->members[i];
        struct hg_rank_state *state = hg_state_of(facts, member->rank);
        bool recovered =
            process->completed_us > member->comm->error_us + state->stall_threshold_us ||
            (member->comm->phase >= HG_CLOSING && process->completed_us > member->comm->closed_us);
        if (!state->error && !recovered)
            state->error = member->comm->error;
    }
}

static bool has_only_counts(const struct hg_member *member) {
    return member->comm->untracked || !member->rank->evidence->sees.completion;
}

static void assume_wait(struct hg_facts *facts, struct hg_member *member, enum hg_kind kind,
                        int peer, uint64_t seq) {
    const struct hg_process *process = hg_process_of(member->rank);
    HG_EACH(wait, hg_state_of(facts, member->rank)->waits) {
        if (wait->op.id > process->operations) // from here on they are assumed, for other sequences
            break;
        if (wait->member == member &&
            hg_sequence_key(wait->op.kind, wait->op.peer) == hg_sequence_key(kind, peer))
            return;
    }
    uint64_t id = process->operations + 1 + hg_state_of(facts, member->rank)->waits.count;
    add_wait(facts, member,
             &(struct hg_op){.id = id,
                             .group = id,
                             .stream = id,
                             .seq = seq,
                             .kind = kind,
                             .peer = peer,
                             .comm = member->comm->number,
                             .state = HG_STARTED,
                             .called_us = process->progress_us});
}

// With counts alone, a member that is ahead of another must be waiting for it.
static void add_assumed_waits(struct hg_facts *facts, const struct hg_job_comm *job_comm) {
    uint64_t fewest = UINT64_MAX;
    HG_EACH(member, job_comm->members)
        fewest = HG_MIN(fewest, (*member)->comm->collectives.issued);
    HG_EACH(entry, job_comm->members) {
        struct hg_member *member = *entry;
        if (!has_only_counts(member))
            continue;
        if (member->comm->collectives.issued > fewest)
            assume_wait(facts, member, HG_KIND_UNKNOWN, -1, fewest + 1);
        HG_EACH(peer, member->rank->evidence->snapshot.peers) {
            const struct hg_member *sender = peer->comm == member->comm->number
                                                 ? hg_comm_slot_at(job_comm, peer->peer).member
                                                 : NULL;
            if (!sender || sender->comm->uncounted)
                continue;
            const struct hg_op_sequence *sent =
                hg_snapshot_sequence(&sender->rank->evidence->snapshot, sender->comm->number,
                                     HG_SEND, member->comm->rank);
            if (peer->received.issued > (sent ? sent->issued : 0))
                assume_wait(facts, member, HG_RECV, peer->peer, (sent ? sent->issued : 0) + 1);
        }
    }
}

static int compare_waits(const void *left, const void *right) {
    return hg_compare_sequence_order(&((const struct hg_wait *)left)->op,
                                     &((const struct hg_wait *)right)->op);
}

// A rank whose GPU states are stale still lists what ended just before they froze.
static bool has_surely_finished(const struct hg_facts *facts, const struct hg_wait *wait,
                                const struct hg_map *references) {
    const struct hg_job_comm *job_comm = wait->member->job_comm;
    struct hg_wait *theirs;
    if (!job_comm || wait->op.state == HG_CALLED || !hg_moves_data(wait->op.kind))
        return false;
    if (hg_is_p2p(wait->op.kind)) {
        const struct hg_member *peer = hg_comm_slot_at(job_comm, wait->op.peer).member;
        return peer && hg_progress_of(facts, wait, peer, &theirs) == HG_FINISHED;
    }
    const struct hg_member *reference = hg_map_get(references, job_comm->key);
    return reference && !hg_has_root(wait->op.kind) &&
           hg_progress_of(facts, wait, reference, &theirs) == HG_FINISHED;
}

// By each communicator's key, its first member whose GPU states are current.
static struct hg_map find_references(const struct hg_facts *facts) {
    struct hg_map references = {0};
    HG_EACH(job_comm, facts->job->comms) {
        HG_EACH(member, (*job_comm)->members) {
            if (hg_state_of(facts, (*member)->rank)->sees_start) {
                hg_map_put(&references, (*job_comm)->key, *member);
                break;
            }
        }
    }
    return references;
}

static void drop_finished_waits(struct hg_facts *facts, const struct hg_rank *rank,
                                const struct hg_map *references) {
    struct hg_rank_state *state = hg_state_of(facts, rank);
    bool *finished = NEW(bool, state->waits.count), is_stale = hg_has_stale_states(rank->evidence);
    for (size_t i = 0; is_stale && i < state->waits.count; i++)
        finished[i] = has_surely_finished(facts, &state->waits.items[i], references);
    hg_find_passed_waits(facts, rank, finished);
    size_t kept = 0;
    for (size_t i = 0; i < state->waits.count; i++)
        if (!finished[i])
            state->waits.items[kept++] = state->waits.items[i];
    state->waits.count = kept;
    free(finished);
}

static int compare_wait_ids(const void *left, const void *right) {
    return HG_COMPARE((*(struct hg_wait *const *)left)->op.id,
                      (*(struct hg_wait *const *)right)->op.id);
}

static const struct hg_wait *queue_front(const struct hg_map *fronts, uint64_t key,
                                         const struct hg_wait *wait) {
    const struct hg_wait *front = hg_map_get(fronts, key);
    return front && front->op.group != wait->op.group ? front : NULL;
}

// A stream runs in order, and so does a communicator, whatever streams it is given.
static void set_wait_states(void *context, size_t number) {
    const struct hg_rank_state *state = &((const struct hg_facts *)context)->states[number];
    HG_SCOPED HG_ARRAY(struct hg_wait *) in_order = {0};
    HG_SCOPED struct hg_map by_comm = {0}, by_stream = {0};
    HG_EACH(wait, state->waits)
        *ADD(in_order) = wait;
    HG_SORT(in_order, compare_wait_ids);
    HG_EACH(entry, in_order) {
        struct hg_wait *wait = *entry;
        const struct hg_op *op = &wait->op;
        if (wait->state == HG_UNISSUED)
            continue;
        bool unordered = op->kind == HG_ABORT || wait->member->rank->evidence->sees.only_streams;
        const struct hg_wait *front = unordered ? NULL : queue_front(&by_comm, op->comm, wait);
        if (!front && op->state == HG_ENQUEUED)
            front = queue_front(&by_stream, op->stream, wait);
        wait->behind = front && front->behind ? front->behind : front;
        bool unreached = op->state == HG_ENQUEUED && state->sees_start;
        wait->state = front || unreached ? HG_QUEUED : HG_ACTIVE;
        if (!hg_map_get(&by_comm, op->comm))
            hg_map_put(&by_comm, op->comm, wait);
        if (op->state != HG_CALLED && !hg_map_get(&by_stream, op->stream))
            hg_map_put(&by_stream, op->stream, wait);
    }
}

// The first wait that a timeout ended. Whatever is called after that comes too late to matter.
static const struct hg_wait *first_given_up(const struct hg_facts *facts, uint64_t *time_us) {
    const struct hg_wait *first = NULL;
    HG_EACH_RANK(rank, facts->job) {
        const struct hg_rank_state *state = hg_state_of(facts, rank);
        HG_EACH(wait, state->waits) {
            bool gone = hg_process_of(rank)->fate >= HG_EXITED;
            uint64_t end_us =
                wait->op.ended_us ? hg_job_time(rank, wait->op.ended_us) : state->last_seen_us;
            bool gave_up = wait->stuck && rank->evidence->sees.ages &&
                           (wait->op.outcome == HG_ABORTED || gone);
            if (gave_up && (!first || end_us < *time_us)) {
                first = wait;
                *time_us = end_us;
            }
        }
    }
    return first;
}

static void mark_unissued(struct hg_facts *facts) {
    uint64_t given_up_us = 0;
    const struct hg_wait *given_up = first_given_up(facts, &given_up_us);
    HG_EACH_RANK(rank, facts->job) {
        struct hg_rank_state *state = hg_state_of(facts, rank);
        HG_EACH(wait, state->waits) {
            bool late = given_up && !hg_is_teardown(wait->op.kind) &&
                        hg_job_time(rank, wait->op.called_us) >
                            given_up_us + hg_clock_doubt_us(rank, given_up->member->rank);
            state->came_late |= late;
            wait->state = late || wait->op.in_open_group ? HG_UNISSUED : HG_ACTIVE;
        }
    }
}

struct search {
    struct hg_facts *facts;
    uint64_t grace_us;
};

static void start_rank(void *context, size_t number) {
    const struct search *search = context;
    const struct hg_rank *rank = &search->facts->job->ranks[number];
    if (!rank->evidence)
        return;
    const struct hg_process *process = hg_process_of(rank);
    *hg_state_of(search->facts, rank) = (struct hg_rank_state){
        .last_seen_us = hg_job_time(rank, hg_last_seen_us(rank->evidence)),
        .stall_threshold_us =
            HG_MAX(stall_threshold_of(&rank->evidence->snapshot), search->grace_us),
        .proof_threshold_us = rank->evidence->snapshot.trigger == HG_ON_CORRUPTION
                                  ? UINT64_MAX
                                  : HG_MAX(HG_SHORTEST_STALL_US, search->grace_us),
        .sees_start = rank->evidence->sees.start && !hg_has_stale_states(rank->evidence) &&
                      process->last_dropped <= process->last_completed};
}

static void sort_waits(void *context, size_t number) {
    const struct hg_facts *facts = context;
    HG_SORT(facts->states[number].waits, compare_waits);
}

void hg_find_waits(struct hg_facts *facts) {
    size_t ranks = (size_t)facts->job->rank_count;
    hg_parallel_blocks(ranks, start_rank,
                       &(struct search){facts, hg_verification_grace_us(facts->job)});
    hg_parallel_blocks(facts->job->processes.count, add_recorded_waits, facts);
    HG_EACH(job_comm, facts->job->comms)
        add_assumed_waits(facts, *job_comm);
    hg_parallel_blocks(ranks, sort_waits, facts);
    mark_unissued(facts);
    HG_SCOPED struct hg_map references = find_references(facts);
    HG_EACH_RANK(rank, facts->job) {
        if (hg_state_of(facts, rank)->waits.count)
            drop_finished_waits(facts, rank, &references);
    }
    hg_parallel_blocks(ranks, set_wait_states, facts);
}
