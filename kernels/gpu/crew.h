// The ranks of one communicator that share a context. A GPU has few hardware queues, and a kernel
// that waits can hold up its peer's in the same queue for good, so a crew shares one launch
// whenever it can. Its members also compare their calls here, with no socket.
#pragma once

#include "gpu/seat.h"

struct crew {
    struct crew *next;
    const struct gpu_context *context;
    struct wire_ticket ticket;
    uint64_t id;
    int references;
    int size;
    int ranks[GPU_MAX_DOMAIN];

    pthread_mutex_t lock; // for the rest
    pthread_cond_t changed;
    struct gpu *members[GPU_MAX_DOMAIN]; // NULL for one that has closed
    struct meeting *meetings;
    uint64_t patience_us;
    struct pair *pairs; // by sender, then receiver
};

ncclResult_t crew_join(struct gpu *gpu);
// When the communicator closes, and when it is freed. Both accept a rank that never joined.
void crew_leave(struct gpu *gpu);
void crew_release(struct crew *crew);

// -1 for a rank of another crew.
int crew_seat_of(const struct crew *crew, int rank);

// Fails a member's communicator for a call that it may have launched. Needs the lock.
void crew_fail_member(struct crew *crew, int seat, const struct signature *call);

// Numbers a message to or from another member, and compares it if the other end has come.
ncclResult_t crew_check_message(struct gpu *gpu, struct task *task);
