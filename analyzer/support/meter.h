// One line of progress on standard error, if that is a terminal and the work takes over a second.
#pragma once

#include <stddef.h>

void hg_meter_start(void);
// Erases the line. Nothing else may be printed before this.
void hg_meter_stop(void);

// Any thread may call these, whether the meter runs or not. `total` is 0 if it is not known.
void hg_meter_stage(const char *activity, size_t total);
void hg_meter_forget_total(void);
void hg_meter_count(void);
