#include "transport/gate.h"

#include "support/error.h"
#include "support/system.h"
#include "transport/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    PATIENCE_US = 3000000,
    RECHECK_MS = 500,
};

static void dismiss(struct visitor *visitor) {
    frame_reader_clear(&visitor->reader);
    socket_close(&visitor->fd);
}

ncclResult_t gate_open(struct gate *gate) {
    gate->listener = -1;
    gate->visitor_count = 0;
    return socket_listen(&gate->listener, &gate->address);
}

void gate_close(struct gate *gate) {
    socket_close(&gate->listener);
    while (gate->visitor_count > 0)
        dismiss(&gate->visitors[--gate->visitor_count]);
}

int gate_watch(const struct gate *gate, struct pollfd *fds, int *timeout_ms) {
    bool full = gate->visitor_count == GATE_MAX_VISITORS;
    if (full && (*timeout_ms < 0 || *timeout_ms > RECHECK_MS))
        *timeout_ms = RECHECK_MS;
    fds[0] = (struct pollfd){.fd = full ? -1 : gate->listener, .events = POLLIN};
    for (int i = 0; i < gate->visitor_count; i++)
        fds[1 + i] = (struct pollfd){.fd = gate->visitors[i].fd, .events = POLLIN};
    return 1 + gate->visitor_count;
}

// Returns false while the visitor has more to say.
static bool hear(struct gate *gate, struct visitor *visitor, gate_admit *admit, void *owner) {
    struct frame *frame = NULL;
    enum frame_status status = frame_read(&visitor->reader, visitor->fd, WIRE_HELLO_BYTES, &frame);
    if (status == FRAME_AGAIN)
        return false;
    struct wire_hello hello;
    if (status == FRAME_DONE && frame->header.kind == WIRE_HELLO &&
        wire_decode_hello(frame_payload(frame), frame->header.length, &hello) &&
        wire_tickets_match(&hello.ticket, &gate->ticket))
        admit(owner, visitor->fd, &hello);
    else
        dismiss(visitor);
    free(frame);
    return true;
}

static ncclResult_t accept_visitors(struct gate *gate) {
    while (gate->visitor_count < GATE_MAX_VISITORS) {
        int fd = socket_accept(gate->listener);
        if (fd >= 0) {
            gate->visitors[gate->visitor_count++] = (struct visitor){fd, system_now_us()};
        } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            // The listener would stay readable, and the peer would wait for good.
            error_record("cannot accept a peer: %s", strerror(errno));
            gate_close(gate);
            return ncclSystemError;
        } else {
            break;
        }
    }
    return ncclSuccess;
}

ncclResult_t gate_serve(struct gate *gate, const struct pollfd *fds, gate_admit *admit,
                        void *owner) {
    // A silent visitor may be a stopped rank, so it loses its place only when places run out.
    bool full = gate->visitor_count == GATE_MAX_VISITORS;
    int kept = 0;
    for (int i = 0; i < gate->visitor_count; i++) {
        struct visitor *visitor = &gate->visitors[i];
        if (fds[1 + i].revents && hear(gate, visitor, admit, owner))
            continue;
        if (full && system_now_us() - visitor->arrival_us >= PATIENCE_US)
            dismiss(visitor);
        else
            gate->visitors[kept++] = *visitor;
    }
    gate->visitor_count = kept;
    return fds[0].revents ? accept_visitors(gate) : ncclSuccess;
}
