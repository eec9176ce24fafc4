// Nothing records which ranks another library's kernel is among. They nearly always have an NCCL
// communicator too, so the job's communicators are used instead.
#pragma once

#include "model/job.h"

struct hg_kernel_groups {
    const struct hg_job *job;
    struct hg_map ranks; // of each communicator, by its address
};

void hg_kernel_groups_free(struct hg_kernel_groups *groups);

// Whether each of these ranks is in a communicator that has no others, or they are the whole job.
bool hg_are_whole_groups(struct hg_kernel_groups *groups, const hg_ranks *ranks);
// Whether the two together are just the members of one communicator, or the whole job.
bool hg_are_one_group(struct hg_kernel_groups *groups, const hg_ranks *ranks, const hg_ranks *more);
// Adds the other members of each of the rank's communicators in which they all pass the test.
typedef bool hg_partner_test(const void *context, const struct hg_rank *rank);
void hg_find_partners(struct hg_kernel_groups *groups, const struct hg_rank *rank,
                      hg_partner_test *test, const void *context, hg_ranks *partners);
// Keeps those of `others` that are in the smallest communicators that have any of them and all of
// `present`, or all if there is no such communicator. A group with one of `outsiders` is ruled out.
void hg_keep_nearest(struct hg_kernel_groups *groups, const hg_ranks *present,
                     const hg_ranks *outsiders, hg_ranks *others);
