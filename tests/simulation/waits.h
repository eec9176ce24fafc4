// Who truly waits for whom when a simulated job has stopped.
#pragma once

#include "job.h"

bool sim_has_evidence(const struct sim_rank *rank);
// Whether any call that was made has not finished.
bool sim_is_hung(const struct sim_job *job);
// A meeting in which a live rank waits for this one, or NULL.
const struct sim_meeting *sim_awaited_in(const struct sim_job *job, const struct sim_rank *rank);
// Whether a transfer of its own would be stuck even if the rank itself were well.
bool sim_is_held_up(const struct sim_job *job, const struct sim_rank *rank);
// Adds every rank that both waits for this one and is waited for by it, however indirectly.
void sim_add_cycle(const struct sim_job *job, const struct sim_rank *rank, hg_ranks *cycle);
