// The job waits for verification only as long as that keeps moving, and never for very long.
#pragma once

#include "records.h"

#define HG_PATIENCE_US (5 * HG_SECOND)
// Where the job has asked not to wait: in an abort, or a non-blocking call.
#define HG_SHORT_PATIENCE_US HG_SECOND

struct hg_patience {
    uint64_t limit_us;
    const uint64_t *progress; // that of one shadow, or NULL for that of all
    uint64_t began_us, moved_us, seen;
};

// Advances one shadow's counter.
void hg_note_progress(uint64_t *progress);

// Sleeps a moment. False, at once, after the limit without progress, or after twelve in all.
bool hg_wait_patiently(struct hg_patience *patience);
