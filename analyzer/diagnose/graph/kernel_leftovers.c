// Counts say nothing of a stream with too many candidates, or of ranks that replay different
// graphs. But several GPUs that stop at once have more likely one cause than a fault each.
#include "kernel_collectives.h"

#include "awaited.h"
#include "diagnose/facts/exits.h"
#include "diagnose/facts/outside.h"
#include "diagnose/facts/work.h"
#include "graph.h"
#include "kernel_groups.h"

// The waits that lack a rank already, or whose group is complete. Says if any lacks one.
static bool find_settled(const struct hg_graph *graph, struct hg_map *settled) {
    bool has_awaited = false;
    HG_EACH(entry, graph->kernel_collectives) {
        const struct hg_kernel_collective *collective = *entry;
        has_awaited |= collective->awaited.count > 0;
        if (!collective->awaited.count && !collective->bypassers.count && !collective->is_whole)
            continue;
        HG_EACH(kernel, collective->kernels)
            hg_map_put(settled, (uintptr_t)*kernel, *kernel);
    }
    return has_awaited;
}

static bool may_be_on_host(const struct hg_facts *facts, const struct hg_rank *rank,
                           const struct hg_wait *waiter) {
    return rank->evidence && !hg_state_of(facts, rank)->waits.count &&
           !hg_blocking_kernel(facts, rank) && !hg_is_too_old_for(facts, rank, waiter) &&
           !hg_has_finished(rank);
}

static bool is_gone_or_on_host(const struct hg_facts *facts, const struct hg_rank *rank) {
    const struct hg_known_place *known = hg_usual_place(facts, rank);
    return hg_state_of(facts, rank)->end == HG_ENDED_EARLY ||
           (known->location && known->place <= HG_ELSEWHERE);
}

// A rank that works may always be the reason, which only delays the alarm. One that does not is
// blamed, so it counts only where no launch counts could have shown whom the GPUs lack.
static void find_awaited(const struct hg_facts *facts, struct hg_kernel_collective *guess) {
    const struct hg_wait *waiter = &hg_longest_kernel_wait(guess)->wait;
    bool has_counts = false;
    HG_EACH(kernel, guess->kernels)
        has_counts |= (*kernel)->is_shared;
    HG_SCOPED hg_ranks stalled = {0};
    HG_EACH_RANK(rank, facts->job) {
        if (!may_be_on_host(facts, rank, waiter))
            continue;
        if (hg_state_of(facts, rank)->end != HG_ENDED_EARLY && hg_has_worked_lately(rank))
            *ADD(guess->awaited) = rank->number;
        else if (!has_counts && is_gone_or_on_host(facts, rank))
            *ADD(stalled) = rank->number;
    }
    if (stalled.count < guess->kernels.count)
        hg_ranks_merge(&guess->awaited, &stalled);
}

static bool has_reached_all(const struct hg_facts *facts, const struct hg_rank *rank,
                            const struct hg_kernel_wait *kernel) {
    HG_EACH(candidate, kernel->candidates) {
        uint64_t reached;
        if (!hg_reached(facts, rank, candidate->id, &reached) || reached < candidate->last)
            return false;
    }
    return kernel->candidates.count;
}

struct lone_gpu {
    const struct hg_facts *facts;
    const struct hg_kernel_wait *kernel;
};

// A server may wait for requests for ever, so it counts only if nothing could have been compared.
static bool may_be_awaited(const void *context, const struct hg_rank *rank) {
    const struct hg_facts *facts = ((const struct lone_gpu *)context)->facts;
    const struct hg_kernel_wait *kernel = ((const struct lone_gpu *)context)->kernel;
    if (!may_be_on_host(facts, rank, &kernel->wait) ||
        hg_state_of(facts, rank)->end == HG_ENDED_EARLY)
        return false;
    return hg_has_worked_lately(rank)
               ? !has_reached_all(facts, rank, kernel)
               : !kernel->candidates.count && hg_usual_place(facts, rank)->awaits_requests;
}

// One GPU alone may wait for the whole rest of a communicator, as for its partner in a pair. That
// is assumed only of ranks that work or wait for requests, which only delays the alarm.
static void find_partners(const struct hg_facts *facts, struct hg_kernel_collective *guess) {
    const struct hg_kernel_wait *kernel = guess->kernels.items[0];
    struct hg_kernel_groups groups = {facts->job};
    hg_find_partners(&groups, kernel->rank, may_be_awaited, &(struct lone_gpu){facts, kernel},
                     &guess->awaited);
    hg_kernel_groups_free(&groups);
}

static bool is_whole(const struct hg_facts *facts, const struct hg_kernel_collective *guess) {
    struct hg_kernel_groups groups = {facts->job};
    HG_SCOPED hg_ranks ranks = hg_ranks_in_kernel(guess);
    bool whole = hg_are_whole_groups(&groups, &ranks);
    hg_kernel_groups_free(&groups);
    return whole;
}

bool hg_join_leftover_kernel_waits(struct hg_graph *graph, const struct hg_facts *facts) {
    HG_SCOPED struct hg_map settled = {0};
    bool has_awaited = find_settled(graph, &settled);
    struct hg_kernel_collective guess = {HG_ANY_KERNEL, .is_guess = true};
    HG_EACH_RANK(rank, facts->job) {
        struct hg_kernel_wait *kernel = hg_blocking_kernel(facts, rank);
        if (kernel && kernel->is_proposed && !hg_map_get(&settled, (uintptr_t)kernel))
            *ADD(guess.kernels) = kernel;
    }
    bool may_join_others =
        guess.kernels.count == 1 && has_awaited && !guess.kernels.items[0]->candidates.count;
    if ((guess.kernels.count > 1 || may_join_others) && !is_whole(facts, &guess))
        find_awaited(facts, &guess);
    else if (guess.kernels.count == 1)
        find_partners(facts, &guess);
    return hg_add_guess(&graph->kernel_collectives, &guess);
}
