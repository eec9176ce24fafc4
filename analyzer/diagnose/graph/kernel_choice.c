// Decides which of the proposed collectives are waits.
#include "kernel_collectives.h"

#include "awaited.h"
#include "graph.h"
#include "kernel_groups.h"

// More GPUs in one launch are better evidence of a collective, and so is a kernel that has run
// before.
static size_t strength_of(const struct hg_kernel_collective *collective) {
    return collective->is_guess ? 1 : 2 * collective->kernels.count + (collective->last > 1);
}

static void drop_edges_within(struct hg_kernel_collective *collective) {
    collective->awaited.count = 0;
    HG_EACH(awaited, collective->node->out) {
        bool closes_cycle = (*awaited)->component == collective->node->component;
        if (!closes_cycle || !collective->is_guess)
            *ADD(*(closes_cycle ? &collective->bypassers : &collective->awaited)) =
                (*awaited)->rank->number;
    }
    hg_ranks_sort_unique(&collective->awaited);
    hg_ranks_sort_unique(&collective->bypassers);
}

// The weakest collectives of a cycle give way, and equals together, so that no rank's number
// decides.
bool hg_break_cycles(struct hg_graph *graph) {
    hg_find_components(graph);
    size_t *weakest = NEW(size_t, graph->components.count + 1);
    HG_SCOPED hg_kernel_collectives in_cycles = {0};
    HG_EACH(collective, graph->kernel_collectives) {
        int component = (*collective)->node ? (*collective)->node->component : 0;
        if (!component || graph->components.items[component - 1].nodes.count == 1)
            continue;
        *ADD(in_cycles) = *collective;
        if (!weakest[component] || strength_of(*collective) < weakest[component])
            weakest[component] = strength_of(*collective);
    }
    HG_EACH(collective, in_cycles) {
        if (strength_of(*collective) == weakest[(*collective)->node->component])
            drop_edges_within(*collective);
    }
    free(weakest);
    return in_cycles.count > 0;
}

// Then the ranks that wait for it may be waiting in that very replay.
static bool has_running_operation(const struct hg_facts *facts,
                                  const struct hg_kernel_collective *collective) {
    HG_EACH(kernel, collective->kernels) {
        HG_EACH(wait, hg_state_of(facts, (*kernel)->rank)->waits) {
            if (wait->state == HG_ACTIVE && wait->op.state > HG_CALLED)
                return true;
        }
    }
    return false;
}

struct waiter {
    const struct hg_facts *facts;
    const struct hg_wait *wait;
};

static bool is_unseen(const void *context, const struct hg_rank *rank) {
    const struct waiter *waiter = context;
    return !rank->evidence || hg_is_too_old_for(waiter->facts, rank, waiter->wait);
}

static void find_unseen(const struct hg_facts *facts, struct hg_kernel_collective *collective) {
    const struct waiter waiter = {facts, &hg_longest_kernel_wait(collective)->wait};
    HG_EACH_RANK(rank, facts->job) {
        if (is_unseen(&waiter, rank))
            *ADD(collective->unseen) = rank->number;
    }
}

// Whether all the others that this rank waits with have run the launch to its end.
static bool is_alone_without(const struct hg_facts *facts, const struct hg_wait *wait,
                             const struct hg_kernel_collective *collective) {
    const struct hg_job_comm *job_comm = wait->member->job_comm;
    if (!job_comm || job_comm->size <= 2)
        return false;
    size_t finished = 0;
    HG_EACH(member, job_comm->members) {
        const struct hg_rank *rank = (*member)->rank;
        uint64_t reached;
        if (*member == wait->member || hg_is_in_collective(collective, rank) ||
            !hg_reached(facts, rank, collective->id, &reached))
            continue;
        if (reached != collective->last || hg_blocking_kernel(facts, rank))
            return false;
        finished++;
    }
    return finished > 0;
}

// In a collective of two, a lone GPU is all that waits.
static void settle_lone(struct hg_kernel_groups *groups, const struct hg_facts *facts,
                        struct hg_kernel_collective *collective, const hg_ranks *present,
                        const hg_ranks *bypassers) {
    struct hg_kernel_wait *kernel = collective->kernels.items[0];
    if (collective->last == 1)
        return;
    if (!bypassers->count)
        hg_find_partners(groups, kernel->rank, is_unseen, &(struct waiter){facts, &kernel->wait},
                         &collective->unseen);
    if (collective->bypassers.count != 1 ||
        !hg_are_one_group(groups, present, &collective->bypassers))
        return;
    // A pipeline's next stage is rightly behind, and waits in a receive.
    const struct hg_rank_state *partner = &facts->states[collective->bypassers.items[0]];
    const struct hg_wait *wait = partner->waits.count ? partner->waits.items : NULL;
    kernel->may_be_skipped |= !wait || !hg_is_p2p(wait->op.kind);
    if (wait && !hg_is_p2p(wait->op.kind) && is_alone_without(facts, wait, collective))
        hg_ranks_merge(&collective->skippers, &collective->bypassers);
}

// Ranks that have not launched it may as well be a pipeline's next stage, if they are as many or
// its GPUs can do without them.
static bool may_be_other_stage(struct hg_kernel_groups *groups,
                               const struct hg_kernel_collective *collective,
                               const hg_ranks *present) {
    return collective->skippers.count >= present->count ||
           (collective->is_whole && (hg_are_one_group(groups, present, &(hg_ranks){0}) ||
                                     !hg_are_one_group(groups, present, &collective->skippers)));
}

// `bypassers` are those of all the launches that a lone GPU may be in. A group in which some ranks
// have gone on without a kernel runs no collective in it.
static void settle(struct hg_kernel_groups *groups, const struct hg_facts *facts,
                   struct hg_kernel_collective *collective, const hg_ranks *bypassers) {
    const hg_ranks none = {0};
    HG_SCOPED hg_ranks present = hg_ranks_in_kernel(collective);
    hg_keep_nearest(groups, &present, present.count == 1 ? bypassers : &none, &collective->awaited);
    if (collective->awaited.count || collective->is_guess ||
        has_running_operation(facts, collective))
        return;
    if (present.count == 1) {
        settle_lone(groups, facts, collective, &present, bypassers);
        return;
    }
    hg_ranks_merge(&collective->skippers, &collective->bypassers);
    hg_keep_nearest(groups, &present, &none, &collective->skippers);
    if (may_be_other_stage(groups, collective, &present))
        collective->skippers.count = 0;
    if (collective->is_whole || collective->bypassers.count)
        return;
    find_unseen(facts, collective);
    hg_keep_nearest(groups, &present, &none, &collective->unseen);
}

// 0 if it lacks nobody.
static int grade_of(const struct hg_kernel_collective *collective) {
    if (collective->awaited.count)
        return collective->is_guess ? 2 : 4;
    return collective->skippers.count ? 3 : collective->unseen.count > 0;
}

// Positive if `a` is the likelier.
static int compare_evidence(const struct hg_kernel_collective *a,
                            const struct hg_kernel_collective *b) {
    return grade_of(a) != grade_of(b) ? grade_of(a) - grade_of(b)
                                      : HG_COMPARE(a->kernels.count, b->kernels.count);
}

static bool is_better(const struct hg_kernel_collective *a, const struct hg_kernel_collective *b) {
    if (compare_evidence(a, b))
        return compare_evidence(a, b) > 0;
    return a->awaited.count != b->awaited.count ? a->awaited.count > b->awaited.count
                                                : a->id < b->id;
}

static void settle_all(const hg_kernel_collectives *collectives, const struct hg_facts *facts) {
    struct hg_kernel_groups groups = {facts->job};
    hg_ranks *bypassers = NEW(hg_ranks, facts->job->rank_count);
    HG_EACH(collective, *collectives) {
        if ((*collective)->kernels.count == 1)
            hg_ranks_merge(&bypassers[(*collective)->kernels.items[0]->rank->number],
                           &(*collective)->bypassers);
    }
    HG_EACH(collective, *collectives)
        settle(&groups, facts, *collective,
               &bypassers[(*collective)->kernels.items[0]->rank->number]);
    for (int rank = 0; rank < facts->job->rank_count; rank++)
        free(bypassers[rank].items);
    free(bypassers);
    hg_kernel_groups_free(&groups);
}

static void mark_candidates(const struct hg_kernel_collective *collective,
                            const struct hg_map *chosen) {
    HG_EACH(kernel, collective->kernels) {
        const struct hg_kernel_collective *best = hg_map_get(chosen, (uintptr_t)*kernel);
        (*kernel)->awaits_peer = best != NULL;
        (*kernel)->is_guessed = best && best->id == HG_ANY_KERNEL;
        HG_EACH(candidate, (*kernel)->candidates)
            candidate->lacks_rank |=
                (*kernel)->is_guessed ||
                (best && candidate->id == collective->id && !compare_evidence(collective, best));
    }
}

void hg_choose_kernel_collectives(struct hg_graph *graph, const struct hg_facts *facts) {
    HG_SCOPED struct hg_map chosen = {0};
    settle_all(&graph->kernel_collectives, facts);
    HG_EACH(collective, graph->kernel_collectives) {
        HG_EACH(kernel, (*collective)->kernels) {
            const struct hg_kernel_collective *best = hg_map_get(&chosen, (uintptr_t)*kernel);
            if (grade_of(*collective) && (!best || is_better(*collective, best)))
                hg_map_put(&chosen, (uintptr_t)*kernel, *collective);
        }
    }
    HG_EACH(collective, graph->kernel_collectives)
        mark_candidates(*collective, &chosen);
    hg_kernel_collectives kept = {0}, dropped = {0};
    HG_EACH(collective, graph->kernel_collectives) {
        hg_kernel_waits *kernels = &(*collective)->kernels;
        size_t count = 0;
        HG_EACH(kernel, *kernels) {
            if (hg_map_get(&chosen, (uintptr_t)*kernel) == *collective)
                kernels->items[count++] = *kernel;
        }
        kernels->count = count;
        *ADD(*(count ? &kept : &dropped)) = *collective;
    }
    hg_kernel_collectives_free(&dropped);
    free(graph->kernel_collectives.items);
    graph->kernel_collectives = kept;
}
