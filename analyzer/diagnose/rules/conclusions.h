// The steps after the rules, which restate the sorted findings by rank and by host.
#pragma once

#include "diagnosis.h"

// Why the host of some culprits is not listed as bad.
struct hg_host_note {
    enum hg_host_reason {
        HG_HOST_UNKNOWN,
        HG_HOST_NOT_HARDWARE,
        HG_HOST_UNSURE,
        HG_HOST_MAY_BE_BUSY,
        HG_HOST_PARTLY_FROZEN,
        HG_HOST_CUDA_ERROR,
        HG_HOST_APPLICATION_XID,
        HG_HOST_SHARED_FAULT,
        HG_HOST_MANY_GPUS,
        HG_HOST_GPU_MAY_WAIT,
        HG_HOST_SHARED_KERNEL,
        HG_HOST_PEER_IS_ABSENT,
        HG_HOST_PEER_MAY_SKIP,
        HG_HOST_EITHER_END,
        HG_HOST_FABRIC,
        HG_HOST_TOO_MANY,
        HG_HOST_ADDRESS,
        HG_HOST_UNSAFE_NAME,
        HG_HOST_CUT_NAME,
        HG_HOST_VAGUE_NAME,
    } reason;
    hg_ranks ranks;
    enum hg_verdict kind;
    enum hg_confidence confidence;
    struct hg_link link; // the first
    const char *name;    // of the host
    size_t bad, hosts;
};

typedef HG_ARRAY(struct hg_host_note) hg_host_notes;

// Fills the report's `statuses`, and may be called again.
void hg_find_rank_statuses(const struct hg_diagnosis *d);
// Fills its `bad_hosts`. Needs the statuses.
void hg_find_bad_hosts(struct hg_diagnosis *d, hg_host_notes *notes);
// Folds the findings that a report has no room for into one for each verdict.
void hg_fold_findings(struct hg_diagnosis *d);
// Follows the edges backwards from each finding's nodes, and adds its victims and their waits.
void hg_add_victims(const struct hg_diagnosis *d);

// Fills the report's `incidents`.
void hg_find_incidents(const struct hg_diagnosis *d);
