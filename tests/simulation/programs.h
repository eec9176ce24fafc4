// Writes out what each rank of a scenario does, faults included.
#pragma once

#include "scenario.h"

// False for the pipeline's ends, which have nobody on one side.
bool sim_has_part_in(const struct sim_scenario *scenario, const struct sim_phase *phase, int rank);
void sim_write_program(struct sim_scenario *scenario, struct sim_rank *rank);
