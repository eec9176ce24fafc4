// Finds ranks that are still inside the call that their peers have long launched.
#pragma once

#include "graph.h"

bool hg_is_in_call(const struct hg_wait *wait);

// NULL if no rank of the meeting is held there without a reason.
struct hg_finding *hg_explain_by_library(struct hg_case *c, const struct hg_node *meeting);
