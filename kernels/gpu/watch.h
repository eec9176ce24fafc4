// The proxy thread's eye on a rank's kernels. It shows their lasting waits to the profiler, tells
// them of lost peers, disputes and aborts, and turns their faults into the communicator's error.
#pragma once

#include "gpu/gpu.h"

// Fills in `gpu->watcher`.
ncclResult_t watch_prepare(struct gpu *gpu);

// The rest is for any thread.

// Looks now, for a caller who has just seen a kernel end.
void watch_collect_fault(struct gpu *gpu);
// Ends the waits of this call and of those behind it. Earlier calls still finish.
void watch_doom(struct gpu *gpu, const struct signature *call);
// Whether the communicator was aborted or revoked.
bool watch_has_stopped(const struct gpu *gpu);
// Makes the proxy attentive, since a kernel cannot wake it.
void watch_expect_steps(struct gpu *gpu);
