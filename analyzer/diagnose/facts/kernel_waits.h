// Which kernel each GPU is stopped in.
#pragma once

#include "facts.h"

// Some launches of one kernel, or replays of one graph.
struct hg_candidate {
    uint64_t id, first, last;
    hg_strings names; // the kernel's, or those of the graph's if they are known
    bool is_replay;
    bool lacks_rank; // the stream may be waiting here for another rank; set by the graph
};

// A stream that makes no progress in a replay, or in a kernel that is not NCCL's.
struct hg_kernel_wait {
    struct hg_rank *rank;
    HG_ARRAY(struct hg_candidate) candidates; // empty if there are too many
    bool may_wait;                            // for another stream instead
    bool is_outlived; // the rank has completed operations beside it, so it may be meant to run on
    bool is_believed; // it may be a wait, and no other stream explains it
    bool blocks_rank; // and the rank's thread, or one of its operations, waits for it

    // Set by the graph.
    bool is_proposed; // no NCCL operation in its replay explains it
    bool is_shared;   // another GPU may be in the same launch
    bool awaits_peer;
    bool may_be_skipped; // the rank's partner in a pair has gone on without this launch
    bool is_guessed;     // only other GPUs' stopping too says that it awaits one

    // It joins the wait graph as an operation of no kind, on a communicator of its own.
    struct hg_wait wait;
    struct hg_member member;
    struct hg_comm comm;
};

// Each takes in those before it.
enum hg_ranks_to_read {
    HG_ONLY_IN_KERNEL, // and in no stuck operation
    HG_IN_KERNEL,      // as the first line of a dump says
    HG_ALL_RANKS,      // for their launch counts
};

// Opens the dumps of those that have not been read, for their kernel waits and launch counts.
void hg_read_launches(struct hg_facts *facts, enum hg_ranks_to_read which);
void hg_kernel_waits_free(hg_kernel_waits *kernels);
// Whether its GPU is known to be at an NCCL operation that does not end.
bool hg_runs_stuck_operation(const struct hg_facts *facts, const struct hg_rank *rank);

// Empty if it has none, or if that is unknown.
const hg_kernel_waits *hg_kernel_waits_of(const struct hg_facts *facts, const struct hg_rank *rank);
// The one that best explains why the rank's GPU has stopped, if only for want of another. May be
// NULL.
struct hg_kernel_wait *hg_main_kernel(const struct hg_facts *facts, const struct hg_rank *rank);
// The same, but only if the rank waits for it.
struct hg_kernel_wait *hg_blocking_kernel(const struct hg_facts *facts, const struct hg_rank *rank);
// NULL if it cannot be in that kernel.
const struct hg_candidate *hg_candidate_of(const struct hg_kernel_wait *kernel, uint64_t id);
// Positive if `a` is the longer, or of equals the more exact. No rank's number decides.
int hg_compare_kernel_waits(const struct hg_kernel_wait *a, const struct hg_kernel_wait *b);
// Whether one of its candidates has run to its end before.
bool hg_has_ended_before(const struct hg_kernel_wait *kernel);
// Whether the operation is in that replay, or behind it on its stream.
bool hg_is_on_stream_of(const struct hg_kernel_wait *kernel, const struct hg_wait *wait);
