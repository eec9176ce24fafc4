// Chooses the kernel for a collective, and its grid.
#pragma once

#include "algorithms/program.h"
#include "gpu/seat.h"

struct choice {
    enum gpu_kernel kernel;
    unsigned columns, rows;
    bool uses_pipes;
};

// Only the direct kernel depends on who is in the launch, and it needs everyone. The rest depends
// on the call alone, so all ranks choose alike.
struct choice select_kernel(struct seat *const *seats, int count, const struct gpu_call *call);

// Names the algorithm and the protocol for the profiler.
void select_describe(const struct gpu *gpu, const struct operation *operation,
                     struct program *program);
