// Runs one move on host memory: the work that a kernel does on a GPU.
#pragma once

#include "algorithms/program.h"

struct span {
    const void *bytes;
    size_t length;
};

// The scratch space that a reducing move needs, as a multiple of its `bytes`.
enum {
    MOVE_SCRATCH_FACTOR = sizeof(float)
};

// Returns what to pass on. `inputs` has one aligned span per peer in `from`. They may have any
// length, because the peers may have been called with other arguments.
struct span move_run(const struct move *move, const struct operation *operation,
                     const struct span *inputs, void *scratch);
