// A synchronous copy waits for its stream, and so does nearly any with pageable memory. CUDA holds
// a lock meanwhile that every other copy needs. So that NCCL's counters can be read at a stall, we
// wait for the stream first, which takes no lock.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct hg_copy {
    const void *target, *source;
    size_t size;
    void *stream;
    bool is_async;
};

// For a thread that calls NCCL. Only those wait: a logger's or a checkpoint's copy would fall
// behind all that the training thread queues meanwhile, and read a later step's values.
void hg_follow_copies_of_thread(void);
void hg_before_copy(const struct hg_copy *copy);
