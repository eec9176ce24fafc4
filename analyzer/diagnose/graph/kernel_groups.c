#include "kernel_groups.h"

#include "support/arena.h"

#include <limits.h>

static const hg_ranks *ranks_of(struct hg_kernel_groups *groups,
                                const struct hg_job_comm *job_comm) {
    hg_ranks *ranks = hg_map_get(&groups->ranks, (uintptr_t)job_comm);
    if (!ranks) {
        ranks = NEW(hg_ranks, 1);
        *ranks = hg_job_comm_ranks(job_comm);
        hg_map_put(&groups->ranks, (uintptr_t)job_comm, ranks);
    }
    return ranks;
}

void hg_kernel_groups_free(struct hg_kernel_groups *groups) {
    HG_EACH(job_comm, groups->job->comms) {
        hg_ranks *ranks = hg_map_get(&groups->ranks, (uintptr_t)*job_comm);
        free(ranks ? ranks->items : NULL);
        free(ranks);
    }
    hg_map_free(&groups->ranks);
}

bool hg_are_whole_groups(struct hg_kernel_groups *groups, const hg_ranks *ranks) {
    HG_SCOPED struct hg_map tried = {0};
    HG_SCOPED hg_ranks covered = {0};
    HG_EACH(number, *ranks) {
        HG_EACH(member, groups->job->ranks[*number].members) {
            struct hg_job_comm *job_comm = (*member)->job_comm;
            if (!job_comm || job_comm->size < 2 || (size_t)job_comm->size > ranks->count ||
                hg_map_get(&tried, (uintptr_t)job_comm))
                continue;
            hg_map_put(&tried, (uintptr_t)job_comm, job_comm);
            const hg_ranks *own = ranks_of(groups, job_comm);
            if (own->count != (size_t)job_comm->size || !hg_ranks_include(ranks, own))
                continue;
            HG_EACH(rank, *own)
                *ADD(covered) = *rank;
        }
    }
    hg_ranks_sort_unique(&covered);
    return covered.count == ranks->count || ranks->count == (size_t)groups->job->rank_count;
}

bool hg_are_one_group(struct hg_kernel_groups *groups, const hg_ranks *ranks,
                      const hg_ranks *more) {
    size_t count = ranks->count + more->count;
    HG_EACH(member, groups->job->ranks[ranks->items[0]].members) {
        const struct hg_job_comm *job_comm = (*member)->job_comm;
        if (job_comm && (size_t)job_comm->size == count &&
            hg_ranks_include(ranks_of(groups, job_comm), ranks) &&
            hg_ranks_include(ranks_of(groups, job_comm), more))
            return true;
    }
    return count == (size_t)groups->job->rank_count;
}

void hg_find_partners(struct hg_kernel_groups *groups, const struct hg_rank *rank,
                      hg_partner_test *test, const void *context, hg_ranks *partners) {
    HG_EACH(member, rank->members) {
        const struct hg_job_comm *job_comm = (*member)->job_comm;
        if (!job_comm)
            continue;
        HG_SCOPED hg_ranks own = {0};
        HG_EACH(other, *ranks_of(groups, job_comm)) {
            if (*other == rank->number)
                continue;
            if (!test(context, &groups->job->ranks[*other]))
                break;
            *ADD(own) = *other;
        }
        if (own.count + 1 == (size_t)job_comm->size)
            hg_ranks_merge(partners, &own);
    }
}

static bool has_any(const hg_ranks *ranks, const hg_ranks *others) {
    HG_EACH(other, *others) {
        if (hg_ranks_have(ranks, *other))
            return true;
    }
    return false;
}

void hg_keep_nearest(struct hg_kernel_groups *groups, const hg_ranks *present,
                     const hg_ranks *outsiders, hg_ranks *others) {
    HG_SCOPED hg_ranks kept = {0};
    int smallest = INT_MAX;
    HG_EACH(member, groups->job->ranks[present->items[0]].members) {
        const struct hg_job_comm *job_comm = (*member)->job_comm;
        if (!job_comm || job_comm->size > smallest)
            continue;
        const hg_ranks *own = ranks_of(groups, job_comm);
        if (!has_any(own, others) || !hg_ranks_include(own, present) || has_any(own, outsiders))
            continue;
        kept.count = job_comm->size < smallest ? 0 : kept.count;
        smallest = job_comm->size;
        HG_EACH(other, *others) {
            if (hg_ranks_have(own, *other))
                *ADD(kept) = *other;
        }
    }
    if (!kept.count && !outsiders->count)
        return;
    hg_ranks_sort_unique(&kept);
    others->count = 0;
    hg_ranks_merge(others, &kept);
}
