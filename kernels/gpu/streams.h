// Makes one kernel stand in the streams of all the ranks that it serves.
#pragma once

#include "gpu/seat.h"

ncclResult_t streams_find_capture(void *stream, uint64_t *capture);

// Whose other launches a kernel is put in order with. Each rank costs two calls of the driver.
enum order {
    ORDER_NONE,
    ORDER_RANK_0,
    ORDER_ALL, // as one that uses pipes must be
};

// The kernel goes into the first seat's stream.
ncclResult_t streams_join(struct seat *const *seats, int count, enum order order);
ncclResult_t streams_part(struct seat *const *seats, int count, enum order order);

// A guest's own thread calls these before and after, since no other can name its default stream.
ncclResult_t streams_hand_over(const struct seat *guest);
ncclResult_t streams_take_back(const struct seat *guest);
