// The job waits for verification only as long as that keeps moving.
#pragma once

#include "records.h"

#define HG_PATIENCE_US (5 * HG_SECOND)
// Where the job has asked not to wait: in an abort, or a non-blocking call.
#define HG_SHORT_PATIENCE_US HG_SECOND

struct hg_patience {
    uint64_t limit_us;
    uint64_t progress, since_us;
};

void hg_note_progress(void);

// Sleeps a moment. False, at once, if there has been no progress for the limit.
bool hg_wait_patiently(struct hg_patience *patience);
