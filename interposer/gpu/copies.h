// CUDA makes a copy to or from pageable memory wait for its stream, and holds a lock meanwhile that
// every other copy needs. So that NCCL's counters can be read at a stall, we wait for the stream
// first, which takes no lock.
#pragma once

#include <stddef.h>

// Before a copy of the job's.
void hg_before_copy(const void *target, const void *source, size_t size, void *stream);
