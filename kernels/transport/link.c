#include "transport/link.h"

#include "support/error.h"
#include "transport/socket.h"

#include <stdlib.h>

enum {
    MAX_UNREAD_MAIL = 1024
};

static const char connection_ended[] = "it has exited or closed the communicator";
static const char protocol_broken[] = "it sent a malformed message";

struct link *link_create(int peer) {
    struct link *link = calloc(1, sizeof *link);
    if (link) {
        link->peer = peer;
        link->out_fd = -1;
        link->in_fd = -1;
    }
    return link;
}

static void close_out(struct link *link, const char *loss) {
    socket_close(&link->out_fd);
    frame_reader_clear(&link->out_reader);
    free(link->writing);
    link->writing = NULL;
    link->out_state = LINK_CLOSED;
    link->loss = loss;
}

static void close_both(struct link *link, const char *loss) {
    close_out(link, loss);
    socket_close(&link->in_fd);
    frame_reader_clear(&link->in_reader);
    link->in_state = LINK_CLOSED;
}

void link_destroy(struct link *link) {
    close_both(link, NULL);
    for (int i = 0; i < LANE_COUNT; i++) {
        frame_queue_clear(&link->lanes[i].outbox);
        frame_queue_clear(&link->lanes[i].inbox);
    }
    frame_queue_clear(&link->mail_out);
    frame_queue_clear(&link->mail_in);
    frame_queue_clear(&link->notices_out);
    frame_queue_clear(&link->notices_in);
    free(link);
}

ncclResult_t link_connect(struct link *link, const struct wire_address *address,
                          const struct wire_hello *hello) {
    RETURN_IF_FAILED(socket_connect(&link->out_fd, address));
    link->writing = frame_create_hello(hello);
    if (!link->writing) {
        socket_close(&link->out_fd);
        return OUT_OF_MEMORY();
    }
    link->out_state = LINK_GREETING;
    return ncclSuccess;
}

void link_adopt(struct link *link, int fd) {
    struct frame *welcome = frame_create((struct wire_header){.kind = WIRE_WELCOME});
    // A new socket always has room for one header.
    if (link->in_state == LINK_UNUSED && welcome && frame_write(welcome, fd) == FRAME_DONE) {
        link->in_fd = fd;
        link->in_state = LINK_OPEN;
    } else {
        socket_close(&fd);
    }
    free(welcome);
}

void link_watch(const struct link *link, struct pollfd fds[LINK_WATCHED]) {
    fds[0] = (struct pollfd){.fd = link->in_fd, .events = POLLIN};
    fds[1] = (struct pollfd){.fd = link->out_fd, .events = POLLIN};
    if (link->out_blocked)
        fds[1].events |= POLLOUT;
}

// Takes over the frame. Returns false if the peer had no right to send it.
static bool deliver(struct link *link, struct frame *frame) {
    struct wire_header header = frame->header;
    struct lane *lane = &link->lanes[header.lane];
    if (header.kind == WIRE_STEP && lane->inbox.count < LINK_WINDOW) {
        frame_push(&lane->inbox, frame);
        lane->arrived++;
        return true;
    }
    if (header.kind == WIRE_MAIL && link->mail_in.count < MAX_UNREAD_MAIL) {
        frame_push(&link->mail_in, frame);
        return true;
    }
    if (wire_is_notice(header.kind)) {
        frame_push_latest(&link->notices_in, frame);
        return true;
    }
    free(frame);
    if (header.kind != WIRE_CREDIT || header.value < lane->consumed_by_peer ||
        header.value > lane->started)
        return false;
    lane->consumed_by_peer = header.value;
    return true;
}

static ncclResult_t read_incoming(struct link *link) {
    // Bounded, so that one talkative peer cannot keep the proxy from an abort.
    for (int i = 0; i < 4 * LINK_WINDOW; i++) {
        struct frame *frame;
        enum frame_status status =
            frame_read(&link->in_reader, link->in_fd, WIRE_MAX_PAYLOAD, &frame);
        if (status == FRAME_AGAIN)
            break;
        if (status == FRAME_DONE && deliver(link, frame))
            continue;
        close_both(link, status == FRAME_CLOSED ? connection_ended : protocol_broken);
        return status == FRAME_NO_MEMORY ? OUT_OF_MEMORY() : ncclSuccess;
    }
    return ncclSuccess;
}

static void read_outgoing(struct link *link) {
    struct frame *frame = NULL;
    enum frame_status status = frame_read(&link->out_reader, link->out_fd, 0, &frame);
    if (status == FRAME_DONE && frame->header.kind == WIRE_WELCOME &&
        link->out_state == LINK_GREETING)
        link->out_state = LINK_OPEN;
    else if (status != FRAME_AGAIN)
        close_out(link, status == FRAME_CLOSED ? connection_ended : protocol_broken);
    free(frame);
}

ncclResult_t link_serve(struct link *link, const struct pollfd fds[LINK_WATCHED]) {
    if (fds[1].revents & POLLOUT)
        link->out_blocked = false;
    if (fds[1].revents & ~POLLOUT)
        read_outgoing(link);
    return fds[0].revents ? read_incoming(link) : ncclSuccess;
}

// Sets `link->writing`, unless nothing may be sent.
static ncclResult_t choose_next_frame(struct link *link) {
    for (int i = 0; i < LANE_COUNT; i++) {
        struct lane *lane = &link->lanes[i];
        if (lane->credited == lane->consumed)
            continue;
        link->writing = frame_create(
            (struct wire_header){.kind = WIRE_CREDIT, .lane = i, .value = lane->consumed});
        lane->credited = lane->consumed;
        return link->writing ? ncclSuccess : OUT_OF_MEMORY();
    }
    link->writing = frame_pop(link->notices_out.head ? &link->notices_out : &link->mail_out);
    for (int i = 0; i < LANE_COUNT && !link->writing; i++) {
        struct lane *lane = &link->lanes[i];
        if (lane->started - lane->consumed_by_peer < LINK_WINDOW)
            link->writing = frame_pop(&lane->outbox);
    }
    return ncclSuccess;
}

ncclResult_t link_flush(struct link *link, bool *progressed) {
    while (!link->out_blocked) {
        if (!link->writing && link->out_state == LINK_OPEN)
            RETURN_IF_FAILED(choose_next_frame(link));
        struct frame *frame = link->writing;
        if (!frame)
            break;

        bool untouched = frame->moved == 0;
        enum frame_status status = frame_write(frame, link->out_fd);
        bool started = untouched && frame->moved > 0;
        if (frame->header.kind == WIRE_STEP) {
            link->lanes[frame->header.lane].started += started;
            link->lanes[frame->header.lane].finished += status == FRAME_DONE;
        }
        *progressed |= started || status != FRAME_AGAIN;

        if (status == FRAME_AGAIN) {
            link->out_blocked = true;
        } else if (status == FRAME_DONE) {
            free(frame);
            link->writing = NULL;
        } else {
            close_out(link, connection_ended);
        }
    }
    return ncclSuccess;
}

bool link_unreachable(const struct link *link) {
    return link->out_state == LINK_CLOSED;
}

bool link_gone(const struct link *link) {
    return link->out_state == LINK_CLOSED && link->in_state != LINK_OPEN;
}

bool link_mail_settled(const struct link *link) {
    bool writing_mail = link->writing && link->writing->header.kind == WIRE_MAIL;
    return link_unreachable(link) || (!link->mail_out.head && !writing_mail);
}

bool link_notices_settled(const struct link *link) {
    bool writing_notice = link->writing && wire_is_notice(link->writing->header.kind);
    return link_unreachable(link) || (!link->notices_out.head && !writing_notice);
}
