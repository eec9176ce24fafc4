// Gives every communicator record of an attempt its global rank.
#pragma once

#include "job.h"

// Needs the job's groups. Fills its ranks, and each member's.
void hg_number_ranks(struct hg_job *job, int least_rank_count);
