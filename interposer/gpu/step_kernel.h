// A kernel that writes a graph's step. The driver's own write makes a replay leave its run of
// kernels and come back, which takes several times as long.
#pragma once

#include "marks.h"

// Waits for every kernel that runs in the context, which must be current.
void hg_step_kernel_load(struct hg_gpu *gpu);

// False if there is no kernel for this stream.
bool hg_step_kernel_launch(const struct hg_gpu *gpu, void *stream, uint64_t address,
                           uint32_t value);
