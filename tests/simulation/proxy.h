// The proxy's records: how far a ring of transfers gets before it runs out of data.
#pragma once

#include "job.h"

enum {
    SIM_CHANNELS = 2
};

void sim_record_finished_transfers(struct sim_job *job, const struct sim_step *call);
// Records the transfers at the head of each connection as they stand. Only the first call counts.
void sim_record_open_transfers(struct sim_job *job, struct sim_process *process, uint64_t time_us);
