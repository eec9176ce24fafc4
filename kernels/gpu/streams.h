// Makes one kernel stand in the streams of all the ranks that it serves.
#pragma once

#include "gpu/seat.h"

ncclResult_t streams_find_capture(void *stream, uint64_t *capture);

// The kernel goes into the first seat's stream. `uses_pipes` also puts it in order with each rank's
// other launches.
ncclResult_t streams_join(struct seat *const *seats, int count, bool uses_pipes);
ncclResult_t streams_part(struct seat *const *seats, int count, bool uses_pipes);

// A guest's own thread calls these before and after, since no other can name its default stream.
ncclResult_t streams_hand_over(const struct seat *guest);
ncclResult_t streams_take_back(const struct seat *guest);
