// Chooses faults that fit a scenario.
#pragma once

#include "scenario.h"

// Adds one, on a rank that has none yet.
void sim_draw_fault(struct sim_scenario *scenario);
