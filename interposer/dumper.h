// Writes this process's dumps on a thread of its own, so that a slow or hanging file system holds
// up neither the job nor the heartbeat.
#pragma once

#include "records.h"

bool hg_dumper_start(void);

// Safe in a signal handler.
void hg_dump_soon(enum hg_trigger trigger);
// Also safe there. Gives up after a few seconds, and says whether the dump was written.
bool hg_dump_and_wait(enum hg_trigger trigger);

// Puts fresh stacks in the ring for a dump from outside.
void hg_inspect_soon(void);
// Takes the earlier of the two samples that tell a busy process from an idle one.
void hg_sample_soon(void);
