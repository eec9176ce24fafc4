// Lays out a rank's memory, and points each of its pipes at a peer's memory or at the proxy.
#pragma once

#include "gpu/gpu.h"

// These need the context to be current.

// Makes the memory that peers write to, with every flag clean.
ncclResult_t wiring_allocate(struct gpu *gpu, struct region_export *exported);
// Call once `gpu->peers` and the number of channels are final.
ncclResult_t wiring_connect(struct gpu *gpu);

// Says how the rank reaches its peers, under NCCL_DEBUG=INFO.
void wiring_log(const struct gpu *gpu);
