// Marks a launch's place in its stream with one CUDA event before it and one after. Unlike NCCL's
// own kernel events these cannot be early, and they need no proxy operation.
#pragma once

#include "record.h"

// One CUDA context.
struct hg_gpu {
    void *context; // NULL for a GPU that is not CUDA's, whose progress we cannot follow
    unsigned long long id;
    uint64_t free_marks; // a stack: a count of changes, then the top's index from 1
    void *step_kernel;   // or NULL
};

struct hg_mark {
    struct hg_gpu *gpu;
    void *stream;
    void *before, *after;
    hg_ref first;
    const uint32_t *graph_words; // for a replay: where the graph reports its progress
    struct hg_mark *next;
    uint32_t next_free;
    uint32_t thread;
    bool reached;
};

// NULL if the process does not use that device, and so its calls run on the host.
struct hg_gpu *hg_gpu_for_device(int device);
// For the start of a blocking init. If it is the context's first, NCCL is about to load its kernels
// and so to wait for all that run. At any other time, such a wait of ours could deadlock the job.
void hg_gpu_prepare_current(void);
// -1 with no context.
int hg_gpu_current_device(void);

// Makes the GPU's context current if `stream` needs that. Pass the result to hg_gpu_leave.
bool hg_gpu_enter(const struct hg_gpu *gpu, const void *stream);
void hg_gpu_leave(bool entered);

// NULL if the stream cannot be marked. The other two accept that.
struct hg_mark *hg_mark_begin(struct hg_gpu *gpu, void *stream, uint32_t thread);
// Hands the mark to the poller, which moves the operations from `first` on. False if it cannot.
bool hg_mark_end(struct hg_mark *mark, hg_ref first, const uint32_t *graph_words);
void hg_mark_cancel(struct hg_mark *mark);

// For the poller: the marks ended since the last call, oldest first.
struct hg_mark *hg_marks_collect(void);
void hg_marks_stop(void);
