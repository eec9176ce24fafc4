// Where a crew's members come together for one collective, from one thread or from several. The
// last to come compares the calls and launches for all.
#pragma once

#include "gpu/crew.h"

enum {
    MEETING_MOST_PATIENCE_US = 1000000
};

// The seats are the calling thread's, and have the same number. Their context is current.
ncclResult_t meeting_attend(struct seat *const *seats, int count);

// Launches for each capture among the seats in turn, since no kernel can be in two graphs.
ncclResult_t meeting_launch(struct seat *const *seats, int count,
                            ncclResult_t (*enqueue)(struct seat *const *, int));

void meetings_free(struct meeting *meetings);
