// Compares what must match between ranks apart from their calls.
#pragma once

#include "graph.h"

// Each makes a config_skew finding, or returns NULL if the members agree.
struct hg_finding *hg_explain_by_algorithm(struct hg_case *c, const struct hg_node *meeting);
struct hg_finding *hg_explain_by_settings(struct hg_case *c, const struct hg_node *meeting);

// Notes the differences in a job that they have not stopped.
void hg_note_skew(struct hg_case *c);
