// Members that disagree on a communicator's size, or claim the same rank in it, never finish init.
#include "diagnosis.h"
#include "support/parallel.h"

static void compare_members(struct hg_diagnosis *d, const struct hg_job_comm *job_comm) {
    HG_SCOPED_VOTE struct hg_vote sizes = {0};
    HG_SCOPED hg_ranks culprits = {0};
    HG_EACH(member, job_comm->members)
        hg_vote_cast(&sizes, (uint64_t)(*member)->comm->size, (*member)->rank->number, *member);
    hg_vote_close(&sizes);
    hg_vote_losers(&sizes, &culprits);
    bool sizes_differ = culprits.count > 0;
    HG_EACH(member, job_comm->members) {
        const struct hg_member *holder = hg_comm_slot_at(job_comm, (*member)->comm->rank).member;
        if (!sizes_differ && holder && holder != *member && !(*member)->comm->ready_us &&
            (*member)->comm->phase != HG_READY) {
            *ADD(culprits) = holder->rank->number;
            *ADD(culprits) = (*member)->rank->number;
        }
    }
    if (!culprits.count)
        return;
    hg_ranks_sort_unique(&culprits);
    struct hg_finding *finding =
        hg_add_finding(d, HG_FORM_init_arguments, HG_MISMATCH, HG_HIGH, NULL);
    HG_SET_DETAIL(d, finding, init_arguments, job_comm, hg_keep_sides(d, &sizes));
    hg_blame(d, finding, &culprits);
    const struct hg_member *example = job_comm->members.items[0];
    hg_add_mismatch(d, hg_sequence_id(example, example->comm->origin, -1),
                    (struct hg_mismatch){.finding = finding});
}

struct search {
    const struct hg_job *job;
    bool *fits; // by communicator
};

static void check_places(void *context, size_t index) {
    const struct search *search = context;
    const struct hg_job_comm *job_comm = search->job->comms.items[index];
    bool fits = true;
    HG_EACH(member, job_comm->members)
        fits &= (*member)->comm->size == job_comm->size &&
                hg_comm_slot_at(job_comm, (*member)->comm->rank).member == *member;
    search->fits[index] = fits;
}

void hg_rule_init_arguments(struct hg_diagnosis *d) {
    struct search search = {d->job, NEW(bool, d->job->comms.count)};
    hg_parallel_blocks(d->job->comms.count, check_places, &search);
    for (size_t i = 0; i < d->job->comms.count; i++)
        if (!search.fits[i])
            compare_members(d, d->job->comms.items[i]);
    free(search.fits);
}
