#include "oracle.h"

#include "operations.h"
#include "scenario_file.h"
#include "support/words.h"
#include "waits.h"

#define KIND(verdict) (1U << (verdict))

// A rank that is out of step can also end up in a cycle, or leave or idle while its peers wait.
#define OUT_OF_STEP (KIND(HG_MISMATCH) | KIND(HG_DEADLOCK))
#define BEHIND (KIND(HG_VERDICT_EXITED) | KIND(HG_HOST_STALL))

static const uint32_t kinds_of[SIM_FAULT_KINDS] = {
    [SIM_HOST_STALL] = KIND(HG_HOST_STALL),
    [SIM_GPU_STALL] = KIND(HG_GPU_STALL),
    [SIM_LIBRARY_STALL] = KIND(HG_LIBRARY_STALL),
    [SIM_DEATH] = KIND(HG_VERDICT_DEAD),
    [SIM_FROZEN] = KIND(HG_VERDICT_FROZEN),
    [SIM_EARLY_EXIT] = KIND(HG_VERDICT_EXITED),
    [SIM_LOST_EVIDENCE] = KIND(HG_MISSING),
    [SIM_LOST_NODE] = KIND(HG_MISSING),
    [SIM_OWN_ERROR] = KIND(HG_CRASHED) | KIND(HG_VERDICT_EXITED) | KIND(HG_VERDICT_DEAD),
    [SIM_INIT_STALL] = KIND(HG_INIT_STALL),
    [SIM_TEARDOWN_STALL] = KIND(HG_TEARDOWN_STALL),
    [SIM_STUCK_ARGUMENT] = KIND(HG_MISMATCH),
    [SIM_SILENT_ARGUMENT] = KIND(HG_MISMATCH),
    [SIM_SKIPPED_CALL] = OUT_OF_STEP | BEHIND,
    [SIM_EXTRA_CALL] = OUT_OF_STEP,
    [SIM_SWAPPED_ORDER] = KIND(HG_DEADLOCK),
    [SIM_CONFIG_SKEW] = KIND(HG_CONFIG_SKEW),
    [SIM_DEAD_LINK] = KIND(HG_NETWORK_STALL),
    [SIM_STRAGGLER] = KIND(HG_STRAGGLER),
};

static const struct sim_step *step_of(const struct sim_scenario *s, const struct sim_fault *fault) {
    return &sim_rank_at(s->job, fault->rank)->steps.items[fault->step];
}

static struct sim_comm *comm_of(const struct sim_scenario *s, const struct sim_fault *fault) {
    return s->comms[s->phases.items[fault->phase].axis][fault->rank];
}

// It paused for longer than the timeout with no record of its work, and then ended without another
// call. Its dumps are those of a rank that stalled.
static bool was_only_seen_to_stall(const struct sim_scenario *s, const struct sim_rank *rank) {
    bool paused_last = false;
    for (size_t i = 0; i < rank->at; i++) {
        enum sim_action action = rank->steps.items[i].action;
        paused_last = action == SIM_PAUSE || (paused_last && action != SIM_CALL);
    }
    return paused_last && !s->setup.follows_work;
}

// No dump says which of the ranks without one is the absent member of a subgroup, if members are
// in no order and a live rank has none either.
static bool cannot_be_named(const struct sim_scenario *s, const struct sim_rank *rank,
                            const struct sim_waits *waits) {
    bool live_rank_unseen = false;
    HG_EACH(process, s->job->processes)
        live_rank_unseen |= process->loses_later_dumps && !process->dump;
    return live_rank_unseen && s->mesh_order.count && !rank->process->dump && !waits->in_world;
}

static void expect_absence(const struct sim_scenario *s, struct sim_expected *expected,
                           bool *may_be_hidden) {
    const struct sim_fault *fault = expected->fault;
    expected->triggered =
        !fault->whole_host &&
        step_of(s, fault)->progress >= (fault->kind == SIM_GPU_STALL ? SIM_RUNNING : SIM_CALLED);
    HG_EACH(rank, s->job->ranks) {
        if (!sim_fault_is_on(s, fault, rank->number))
            continue;
        bool triggered =
            fault->whole_host ? sim_ended_by(rank, SIM_DIE_UNSEEN) : expected->triggered;
        struct sim_waits waits = triggered ? sim_waits_for(s->job, rank) : (struct sim_waits){0};
        expected->triggered |= triggered;
        if (fault->kind == SIM_HOST_STALL || fault->kind == SIM_INIT_STALL)
            expected->kinds |= (waits.in_setup ? KIND(HG_INIT_STALL) : 0) |
                               (waits.in_transfer ? KIND(HG_HOST_STALL) : 0);
        if (triggered && was_only_seen_to_stall(s, rank))
            expected->kinds |= KIND(HG_HOST_STALL) | KIND(HG_INIT_STALL);
        bool may_be_a_victim = (!sim_has_evidence(rank) && waits.shared && s->faults.count > 1) ||
                               sim_error_is_ambiguous(s->job, rank) ||
                               (s->faults.count > 1 && sim_may_be_waiting(step_of(s, fault)));
        if (triggered && !sim_has_evidence(rank) && cannot_be_named(s, rank, &waits)) {
            *may_be_hidden = true;
            continue;
        }
        if (!(waits.in_transfer || waits.in_setup || waits.in_teardown) || may_be_a_victim ||
            sim_is_held_up(s->job, rank))
            continue;
        expected->effective = true;
        *ADD(expected->culprits) = rank->number;
    }
}

static bool is_recorded(const struct sim_step *call) {
    return call && sim_has_evidence(call->rank);
}

// Two calls that differ are known, and the other members have made none or left no dump.
static bool lacks_deciding_vote(const struct sim_operation *operation) {
    int recorded = 0;
    for (int slot = 0; slot < operation->size; slot++)
        recorded += is_recorded(operation->calls[slot]);
    return recorded == 2 && operation->size > 2;
}

static bool has_disagreement(const struct sim_operation *operation) {
    const struct sim_step *with = NULL;
    for (int slot = 0; slot < operation->size; slot++) {
        const struct sim_step *call = operation->calls[slot];
        if (!is_recorded(call))
            continue;
        with = with ? with : call;
        if (sim_arguments(call) != sim_arguments(with))
            return true;
    }
    return false;
}

static bool is_first_disagreement(const struct sim_job *job,
                                  const struct sim_operation *operation) {
    HG_EACH(other, job->operations) {
        if ((*other)->sequence == operation->sequence && (*other)->seq < operation->seq &&
            has_disagreement(*other))
            return false;
    }
    return true;
}

static bool has_faulty_calls(const struct sim_scenario *s, int rank, const struct sim_comm *comm) {
    HG_EACH(fault, s->faults) {
        bool on_comm = fault->kind >= SIM_STUCK_ARGUMENT && fault->kind <= SIM_EXTRA_CALL &&
                       comm_of(s, fault) == comm;
        if (fault->rank == rank &&
            (on_comm || fault->kind == SIM_SWAPPED_ORDER || fault->kind == SIM_CONFIG_SKEW))
            return true;
    }
    return false;
}

static bool is_contradicted(const struct sim_scenario *s, const struct sim_step *call) {
    for (int slot = 0; slot < call->operation->size; slot++) {
        const struct sim_step *other = call->operation->calls[slot];
        if (is_recorded(other) && sim_arguments(other) != sim_arguments(call) &&
            !has_faulty_calls(s, other->rank->number, call->comm))
            return true;
    }
    return false;
}

// The vote is among the callers in `operation`, and if `also_in` is set only its members count.
static void allow_a_tie(const struct sim_scenario *s, struct sim_expected *expected,
                        const struct sim_operation *operation, const struct sim_comm *also_in,
                        hg_ranks *blamable) {
    hg_ranks faultless = {0}, stale = {0}; // a stale dump may or may not show the call
    size_t faulty = 1;
    for (int slot = 0; operation && slot < operation->size; slot++) {
        int rank = sim_rank_in_slot(s->job, operation, slot)->number;
        if (rank == expected->fault->rank || (also_in && also_in->comm_rank_of[rank] < 0))
            continue;
        if (has_faulty_calls(s, rank, operation->comm))
            faulty++;
        else if (is_recorded(operation->calls[slot]) || operation->size == 2)
            *ADD(faultless) = rank;
        else if (operation->calls[slot] && operation->calls[slot]->rank->process->dump)
            *ADD(stale) = rank;
    }
    expected->is_tied |= operation && lacks_deciding_vote(operation);
    if (faultless.count <= faulty) {
        hg_ranks_merge(blamable, &faultless);
        hg_ranks_merge(blamable, &stale);
        sim_add_cycle(s->job, sim_rank_at(s->job, expected->fault->rank), blamable);
    }
    free(faultless.items);
    free(stale.items);
}

// Where its peers hold the collective that the rank issued next, or would have, after the fault.
static const struct sim_operation *next_collective(const struct sim_scenario *s,
                                                   const struct sim_fault *fault) {
    const struct sim_comm *comm = comm_of(s, fault);
    uint64_t seq = 1;
    for (const struct sim_step *step = sim_rank_at(s->job, fault->rank)->steps.items;
         step < step_of(s, fault); step++)
        seq += step->operation && step->comm == comm && hg_is_collective(step->kind);
    HG_EACH(operation, s->job->operations) {
        if ((*operation)->comm == comm && hg_is_collective((*operation)->kind) &&
            (*operation)->seq == seq)
            return *operation;
    }
    return NULL;
}

static void expect_disagreement(const struct sim_scenario *s, struct sim_expected *expected,
                                hg_ranks *blamable) {
    const struct sim_fault *fault = expected->fault;
    const struct sim_rank *rank = sim_rank_at(s->job, fault->rank);
    const struct sim_step *step = step_of(s, fault), *end = step + 1;
    bool shifts = fault->kind == SIM_SKIPPED_CALL || fault->kind == SIM_EXTRA_CALL;
    expected->triggered = step->progress != SIM_UNREACHED;
    if (!expected->triggered)
        return;
    const struct sim_operation *operation = shifts ? next_collective(s, fault) : step->operation;
    for (end = shifts ? rank->steps.items + rank->steps.count : end; step < end; step++) {
        if (step->operation && step->comm == comm_of(s, fault) && hg_moves_data(step->kind) &&
            is_contradicted(s, step)) {
            operation = step->operation;
            expected->effective = is_first_disagreement(s->job, operation);
            break;
        }
    }
    allow_a_tie(s, expected, operation, NULL, blamable);
}

static void expect_order(const struct sim_scenario *s, struct sim_expected *expected,
                         hg_ranks *blamable) {
    const struct sim_step *early = step_of(s, expected->fault);
    hg_ranks cycle = {0};
    if (early->progress != SIM_UNREACHED && early->progress != SIM_DONE)
        sim_add_cycle(s->job, early->rank, &cycle);
    expected->triggered = cycle.count > 0;
    if (expected->triggered)
        allow_a_tie(s, expected, next_collective(s, expected->fault), early->comm, blamable);
    free(cycle.items);
}

static bool all_entered_and_agree(const struct sim_job *job,
                                  const struct sim_operation *operation) {
    for (int slot = 0; slot < operation->size; slot++)
        if (!sim_takes_part(job, operation, slot) || operation->calls[slot]->rank->process->end)
            return false;
    return !has_disagreement(operation) && is_first_disagreement(job, operation);
}

static bool is_made(const struct sim_step *call) {
    return call;
}

static bool all_are_recorded(const struct sim_operation *operation) {
    for (int slot = 0; slot < operation->size; slot++)
        if (!is_recorded(operation->calls[slot]))
            return false;
    return true;
}

static bool has_algorithm_skew(const struct sim_operation *operation,
                               bool (*counts)(const struct sim_step *call)) {
    uint32_t algorithms = 0;
    for (int slot = 0; slot < operation->size; slot++)
        if (counts(operation->calls[slot]))
            algorithms |= 1U << operation->calls[slot]->algorithm;
    return __builtin_popcount(algorithms) > 1;
}

static void expect_transfer_stall(const struct sim_scenario *s, struct sim_expected *expected,
                                  hg_ranks *blamable) {
    const struct sim_fault *fault = expected->fault;
    bool is_link = fault->kind == SIM_DEAD_LINK;
    HG_EACH(call, sim_rank_at(s->job, fault->rank)->steps) {
        const struct sim_operation *operation = call->operation;
        if (!operation || operation->passed || call->released || !hg_moves_data(call->kind))
            continue;
        bool hit = is_link ? sim_is_cut_after(s->job, operation, sim_slot_of(call))
                           : call->algorithm == HG_ALGO_TREE;
        expected->triggered |= hit && call->progress == SIM_RUNNING;
        if (hit && !is_link)
            allow_a_tie(s, expected, operation, NULL, blamable);
        if (!hit || !all_entered_and_agree(s->job, operation))
            continue;
        if (!is_link)
            expected->effective |= has_algorithm_skew(operation, is_recorded);
        else if (!has_algorithm_skew(operation, is_made))
            expected->effective |= (all_are_recorded(operation) && call->launch->calls == 1) ||
                                   sim_link_is_visible(s->job, fault->rank, fault->receiver);
    }
    if (!is_link)
        return;
    *ADD(*blamable) = fault->receiver;
    if (sim_link_is_visible(s->job, fault->rank, fault->receiver)) {
        *ADD(expected->culprits) = fault->rank;
        *ADD(expected->culprits) = fault->receiver;
    }
}

static bool is_seen_to_delay_a_peer(const struct sim_scenario *s, const struct sim_fault *fault) {
    bool any = false;
    for (int axis = 0; axis < SIM_AXES; axis++) {
        const struct sim_comm *comm = s->comms[axis][fault->rank];
        int recorded = 0;
        for (int slot = 0; comm && slot < comm->size; slot++)
            recorded += sim_has_evidence(sim_rank_at(s->job, comm->members[slot].rank));
        any |= recorded > 1;
    }
    return any;
}

static bool is_slowest(const struct sim_scenario *s, const struct sim_fault *fault) {
    HG_EACH(other, s->faults) {
        if (other->kind == SIM_STRAGGLER && other->delay_us > fault->delay_us)
            return false;
    }
    return true;
}

static void expect_fault(const struct sim_scenario *s, struct sim_expectation *e,
                         struct sim_expected *expected) {
    enum sim_fault_kind kind = expected->fault->kind;
    if (kind <= SIM_TEARDOWN_STALL)
        expect_absence(s, expected, &e->cause_may_be_hidden);
    else if (kind <= SIM_EXTRA_CALL)
        expect_disagreement(s, expected, &e->blamable);
    else if (kind == SIM_SWAPPED_ORDER)
        expect_order(s, expected, &e->blamable);
    else if (kind == SIM_STRAGGLER)
        expected->triggered = expected->effective = !e->hung && is_slowest(s, expected->fault) &&
                                                    is_seen_to_delay_a_peer(s, expected->fault);
    else
        expect_transfer_stall(s, expected, &e->blamable);
    if (!expected->culprits.count && kind != SIM_DEAD_LINK && !expected->fault->whole_host)
        *ADD(expected->culprits) = expected->fault->rank;
    hg_ranks_sort_unique(&expected->culprits);
}

// An argument that differs and still fits stops nothing, so it explains no hang.
static bool can_stop_the_job(const struct sim_expected *expected) {
    return expected->triggered && expected->fault->kind != SIM_SILENT_ARGUMENT;
}

static void expect_lost_dump(const struct sim_scenario *s, const struct sim_fault *fault,
                             struct sim_expectation *e) {
    e->lacks_dumps = true;
    bool looks_lost = false;
    HG_EACH(rank, s->job->ranks) {
        if (!e->hung || !sim_fault_is_on(s, fault, rank->number))
            continue;
        struct sim_gap gap = sim_gap_at(s->job, rank);
        e->cause_may_be_hidden |= gap.hides_a_wait;
        looks_lost |= gap.looks_lost;
        *ADD(e->look_lost) = rank->number;
    }
    // The ranks of one node look lost together.
    e->look_lost.count = looks_lost ? e->look_lost.count : 0;
}

void sim_expect(const struct sim_scenario *s, struct sim_expectation *e) {
    *e = (struct sim_expectation){.preempted = s->setup.ending == SIM_PREEMPTION};
    e->hung = !e->preempted && sim_is_hung(s->job);
    e->ends_at_recovery = true;
    HG_EACH(process, s->job->processes)
        e->ends_at_recovery &= process->dump && process->dump->snapshot.trigger == HG_ON_RECOVERY;
    int blocking_faults = 0;
    HG_EACH(fault, s->faults) {
        if (fault->kind == SIM_LOST_DUMP) {
            expect_lost_dump(s, fault, e);
            continue;
        }
        struct sim_expected *expected = ADD(e->faults);
        *expected = (struct sim_expected){fault, .kinds = kinds_of[fault->kind]};
        expect_fault(s, e, expected);
        blocking_faults += can_stop_the_job(expected);
        HG_EACH(rank, s->job->ranks) {
            if (sim_fault_is_on(s, fault, rank->number))
                *ADD(e->blamable) = rank->number;
        }
    }
    HG_EACH(expected, e->faults)
        expected->effective |= e->hung && !e->cause_may_be_hidden && blocking_faults == 1 &&
                               can_stop_the_job(expected);
    hg_ranks_sort_unique(&e->blamable);
}

static bool is_reported(const struct sim_expected *expected, const struct hg_report *report) {
    hg_ranks named = {0};
    bool found = false;
    HG_EACH(finding, report->findings) {
        if (expected->kinds & KIND((*finding)->kind)) {
            if (expected->is_tied && !(*finding)->culprits.count)
                hg_ranks_merge(&named, &expected->culprits);
            found = true;
            hg_ranks_merge(&named, &(*finding)->culprits);
        }
    }
    found &= hg_ranks_include(&named, &expected->culprits);
    free(named.items);
    return found;
}

enum sim_grade sim_grade(const struct sim_expectation *e, const struct hg_report *report,
                         struct hg_error *reason) {
    const char *verdict = hg_name(&hg_verdicts, report->verdict);
    HG_EACH(finding, report->findings) {
        HG_EACH(rank, (*finding)->culprits) {
            bool is_absence = KIND((*finding)->kind) & (KIND(HG_MISSING) | KIND(HG_INIT_STALL));
            if (hg_ranks_have(&e->blamable, *rank) ||
                (is_absence && hg_ranks_have(&e->look_lost, *rank)))
                continue;
            hg_fail(reason, "%s blames innocent rank %d", hg_name(&hg_verdicts, (*finding)->kind),
                    *rank);
            return SIM_WRONG;
        }
    }
    bool any_triggered = false, any_reported = false;
    HG_EACH(expected, e->faults) {
        any_triggered |= expected->triggered;
        any_reported |= expected->triggered && is_reported(expected, report);
        if (expected->effective && !is_reported(expected, report)) {
            hg_fail(reason, "%s on rank %d is missed; the verdict is %s",
                    hg_name(&sim_fault_names, expected->fault->kind), expected->fault->rank,
                    verdict);
            return SIM_INEXACT;
        }
    }
    // Of a job that was killed in mid-stride, nobody can say that it would have gone on.
    bool finds_no_fault = report->verdict == HG_HEALTHY ||
                          ((e->preempted || e->lacks_dumps) && report->verdict == HG_INCONCLUSIVE);
    any_reported |= e->cause_may_be_hidden && report->verdict != HG_HEALTHY;
    any_reported |= e->ends_at_recovery && finds_no_fault;
    if (e->hung ? any_reported : any_triggered || finds_no_fault)
        return SIM_EXACT;
    hg_fail(reason, "%s; the verdict is %s", e->hung ? "no cause is named" : "nothing is wrong",
            verdict);
    return SIM_INEXACT;
}

void sim_expectation_print(FILE *out, const struct sim_expectation *e) {
    fprintf(out, "\nthe job %s; may blame {%s}\n", e->hung ? "hangs" : "does not hang",
            hg_say_numbers(&e->blamable).text);
    if (e->cause_may_be_hidden)
        fprintf(out, "a lost dump may hide the cause; may call {%s} missing\n",
                hg_say_numbers(&e->look_lost).text);
    HG_EACH(expected, e->faults) {
        fprintf(out, "%s %s on {%s} as", expected->effective ? "must say" : "may say ",
                hg_name(&sim_fault_names, expected->fault->kind),
                hg_say_numbers(&expected->culprits).text);
        for (unsigned verdict = 0; verdict < hg_verdicts.count; verdict++)
            if (expected->kinds & KIND(verdict))
                fprintf(out, " %s", hg_name(&hg_verdicts, verdict));
        fputs(expected->triggered ? "\n" : " (it never triggered)\n", out);
    }
    fputc('\n', out);
}

void sim_expectation_free(struct sim_expectation *e) {
    HG_EACH(expected, e->faults)
        free(expected->culprits.items);
    free(e->faults.items);
    free(e->blamable.items);
    free(e->look_lost.items);
}
