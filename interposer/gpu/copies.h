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

void hg_before_copy(const struct hg_copy *copy);
