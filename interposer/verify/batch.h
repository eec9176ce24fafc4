// The operations of one launch on one communicator, and the copies of the chosen ones. On a GPU
// those are queued in the job's streams, just before and just after the launch.
#pragma once

#include "check.h"
#include "snapshot.h"

struct hg_batch {
    HG_ARRAY(struct hg_check) checks;
    bool on_gpu;
    void *context;
    void *event; // follows the last copy
    bool lost;   // it does not, so the copies' memory can never be used again
};

// The one that takes the copies.
static inline void *hg_first_stream(const struct hg_batch *batch) {
    return hg_stream_of(batch->checks.items);
}

bool hg_batch_has_chosen(const struct hg_batch *batch);

// Each declines the checks whose buffers it cannot copy. The second must follow the first.
void hg_batch_copy_inputs(struct hg_batch *batch);
void hg_batch_copy_outputs(struct hg_batch *batch);

void hg_batch_decline(struct hg_batch *batch);

// Waits until the copies have arrived, and declines all if they never will.
void hg_batch_await(struct hg_batch *batch);

// Only after that.
void hg_batch_clear(struct hg_batch *batch);
