// The proxy's part for peers whose memory cannot be mapped: it carries steps between pipes in host
// memory and the sockets. It knows nothing of calls, so a replayed graph needs no host callback.
#pragma once

#include "gpu/gpu.h"

// Release it with free().
struct relay *relay_create(size_t peers);
// The pipes have host addresses. Channel 0 is for collectives and 1 for sends and receives.
void relay_add(struct relay *relay, int peer, int channel, struct gpu_pipe outgoing,
               struct gpu_pipe incoming);

// Moves what it can. On the proxy thread, as is the next.
ncclResult_t relay_serve(struct gpu *gpu);
// Whether the kernels have been given all that came from the peer.
bool relay_has_delivered(const struct link *link);

// Waits until all that the kernels have produced is in the sockets, or never will be.
void relay_flush(struct gpu *gpu);
