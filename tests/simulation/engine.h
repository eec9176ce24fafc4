// CUDA's side of the simulation: host threads that issue and wait, and streams that run in order.
#pragma once

#include "job.h"

// Runs the job until nothing more can happen, then ends it, which leaves its processes' dumps.
void sim_run(struct sim_job *job);
