// Puts one kernel into the streams of some ranks. They share a context, which is current, and a
// capture. The first seat is never a guest.
#pragma once

#include "gpu/seat.h"

ncclResult_t enqueue_collective(struct seat *const *seats, int count);
ncclResult_t enqueue_messages(struct seat *const *seats, int count);

// Whether the GPU runs it as a send or a receive, and not as part of a collective.
static inline bool is_gpu_message(const struct task *task) {
    return task->operation.on_gpu && operation_is_p2p(&task->operation) && !task->operation.is_part;
}
