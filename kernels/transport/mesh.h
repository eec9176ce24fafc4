// One rank's links to the other members of a communicator, made when first needed.
#pragma once

#include "transport/gate.h"
#include "transport/link.h"

struct mesh {
    int rank;
    int size;
    struct gate gate;
    struct wire_member *members;
    struct link **by_peer;
    struct link *links;
    struct pollfd *watched;
};

void mesh_init(struct mesh *mesh);

// Starts to listen, and describes this rank for the others.
ncclResult_t mesh_listen(struct mesh *mesh, struct wire_member *self);
ncclResult_t mesh_set_members(struct mesh *mesh, const struct wire_ticket *ticket,
                              const struct wire_member *members, int size, int rank);
void mesh_close(struct mesh *mesh);

// Returns the link to `peer`, and starts to connect if this is its first use.
ncclResult_t mesh_reach(struct mesh *mesh, int peer, struct link **link);

// Queues a short message outside the lanes, which no window holds back.
ncclResult_t mesh_send_mail(struct mesh *mesh, int peer, uint64_t tag, const void *bytes,
                            size_t length);
bool mesh_mail_settled(const struct mesh *mesh);

// The same for strict checking, which must not fail a call that would work without it. Takes over
// the frame, which may be NULL, and drops what cannot be sent.
void mesh_send_notice(struct mesh *mesh, int peer, struct frame *frame);
bool mesh_notices_settled(const struct mesh *mesh);

ncclResult_t mesh_flush(struct mesh *mesh, bool *progressed);

// Sleeps until a socket or `wake_fd` is ready or the time is up, and reads what has come.
ncclResult_t mesh_wait(struct mesh *mesh, int wake_fd, int timeout_ms, bool *woken);
