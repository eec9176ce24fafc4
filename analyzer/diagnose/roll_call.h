// The last steps of a diagnosis, which restate a concluded report by rank and by host.
#pragma once

#include "case.h"

// Fills the report's `statuses`.
void hg_call_roll(const struct hg_case *c);
// Fills its `bad_hosts` and `host_notes`.
void hg_find_bad_hosts(const struct hg_job *job, struct hg_report *report);
