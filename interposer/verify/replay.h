// Runs a batch again on the reference backend, from the copies of its inputs, and compares.
#pragma once

#include "batch.h"

struct hg_replay {
    ncclComm_t reference;
    uint64_t *progress;
    bool *reported;   // see hg_count_compared
    bool out_of_step; // set if the ranks turn out to be at different calls
    bool out_of_memory;
};

// Marks the checks that it has settled. After a failure the ranks can agree on nothing more.
ncclResult_t hg_replay(struct hg_replay *replay, struct hg_batch *batch);
