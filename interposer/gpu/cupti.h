// With HANGAR_CUPTI=1: the CUDA call that each thread is in, and the oldest unfinished kernel of
// each stream. Opt-in, because CUPTI allows one subscriber and profilers need it too.
#pragma once

#include "ring.h"

struct json_object;

// Says why, and does nothing more, if CUPTI is missing or taken.
void hg_cupti_start(void);

// Keeps the calling thread's CUDA calls out of the report.
void hg_cupti_ignore_thread(void);

// Looks for unfinished kernels while the process is stalled. May block in CUDA.
void hg_cupti_poll(const struct hg_ring *ring);

// Adds `cuda_calls` and `kernels` to a dump's inspection. Never calls CUDA.
void hg_cupti_report(struct json_object *inspection);
