// This process's recording: its settings and its ring. Nothing exists until NCCL is first used.
#pragma once

#include "record.h"
#include "settings.h"

struct hg_backend;

// NULL while nothing is being recorded: before the start, after a failure, in a forked child.
extern struct hg_ring *hg_active_ring;

static inline struct hg_ring *hg_recording(void) {
    return HG_LOAD(hg_active_ring);
}

// Starts recording if that has not been tried yet. `backend` is NULL when the plugin asks.
struct hg_ring *hg_recorder_start(const struct hg_backend *backend);

const struct hg_settings *hg_settings(void);

uint32_t hg_thread_id(void);

// Starts a detached thread that takes none of the job's signals.
bool hg_start_thread(const char *name, void *(*body)(void *));
