// A listener that lets in only those who show the ticket. A stranger gets no answer, costs a fixed
// amount of memory and cannot keep members out for long.
#pragma once

#include "transport/frame.h"

#include <poll.h>

enum {
    GATE_MAX_VISITORS = 64,
    GATE_MAX_WATCHED = GATE_MAX_VISITORS + 1,
};

struct visitor {
    int fd;
    uint64_t arrival_us;
    struct frame_reader reader;
};

struct gate {
    int listener; // -1 when closed
    struct wire_address address;
    struct wire_ticket ticket;
    struct visitor visitors[GATE_MAX_VISITORS];
    int visitor_count;
};

// Takes over the connection `fd`.
typedef void gate_admit(void *owner, int fd, const struct wire_hello *hello);

// Peers may connect from here on. Set `ticket` before serving them.
ncclResult_t gate_open(struct gate *gate);
void gate_close(struct gate *gate);

// Fills `fds` for poll and returns how many. May shorten `*timeout_ms`.
int gate_watch(const struct gate *gate, struct pollfd *fds, int *timeout_ms);

// Call after poll, with the same `fds`. A gate that fails has closed itself.
ncclResult_t gate_serve(struct gate *gate, const struct pollfd *fds, gate_admit *admit,
                        void *owner);
