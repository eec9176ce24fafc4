// The CUDA runtime and the frameworks take the driver's functions from dlsym and cuGetProcAddress.
// Standing in for the graph functions there shows us replays, even under a static runtime.
#pragma once

// What a lookup of `name` that found `found` should return.
void *hg_graph_intercept(const char *name, void *found);
