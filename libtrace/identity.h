// Who and where this process is, as its launcher and its machine tell.
#pragma once

#include "ring.h"
#include "settings.h"

// Fills in a new ring's header.
void hg_identify(struct hg_ring_header *header, const struct hg_settings *settings);

// Fills in `rank`, `world_size` and `launch` from this process's environment.
void hg_read_launch(struct hg_process *process);

// The launcher's rank for this process, or -1.
int hg_launcher_rank(void);

// -1 if its cgroup does not tell.
int hg_oom_kills_since_start(const struct hg_ring_header *header);

// Whether ranks that disagree on this variable can hang.
bool hg_is_must_match_variable(const char *name);
