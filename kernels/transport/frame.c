#include "transport/frame.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

struct frame *frame_create(struct wire_header header) {
    struct frame *frame = malloc(sizeof *frame + WIRE_HEADER_BYTES + header.length);
    if (!frame)
        return NULL;
    frame->next = NULL;
    frame->header = header;
    frame->moved = 0;
    wire_encode_header(frame->bytes, &header);
    return frame;
}

struct frame *frame_create_hello(const struct wire_hello *hello) {
    struct frame *frame =
        frame_create((struct wire_header){.kind = WIRE_HELLO, .length = WIRE_HELLO_BYTES});
    if (frame)
        wire_encode_hello(frame_payload(frame), hello);
    return frame;
}

struct frame *frame_create_welcome(const struct wire_member *members, int count) {
    struct frame *frame = frame_create(
        (struct wire_header){.kind = WIRE_WELCOME, .length = count * WIRE_MEMBER_BYTES});
    if (frame)
        wire_encode_members(frame_payload(frame), members, count);
    return frame;
}

static enum frame_status status_of_errno(void) {
    return errno == EAGAIN || errno == EINTR ? FRAME_AGAIN : FRAME_CLOSED;
}

enum frame_status frame_write(struct frame *frame, int fd) {
    size_t total = WIRE_HEADER_BYTES + frame->header.length;
    while (frame->moved < total) {
        ssize_t sent = send(fd, frame->bytes + frame->moved, total - frame->moved, MSG_NOSIGNAL);
        if (sent < 0)
            return status_of_errno();
        frame->moved += (size_t)sent;
    }
    return FRAME_DONE;
}

static enum frame_status fill(int fd, uint8_t *bytes, size_t total, size_t *filled) {
    while (*filled < total) {
        ssize_t received = recv(fd, bytes + *filled, total - *filled, 0);
        if (received <= 0)
            return received == 0 ? FRAME_CLOSED : status_of_errno();
        *filled += (size_t)received;
    }
    return FRAME_DONE;
}

enum frame_status frame_read(struct frame_reader *reader, int fd, size_t limit,
                             struct frame **frame) {
    if (!reader->frame) {
        enum frame_status status = fill(fd, reader->header, WIRE_HEADER_BYTES, &reader->filled);
        if (status != FRAME_DONE)
            return status;
        struct wire_header header;
        if (!wire_decode_header(reader->header, &header) || header.length > limit)
            return FRAME_MALFORMED;
        reader->frame = frame_create(header);
        if (!reader->frame)
            return FRAME_NO_MEMORY;
    }
    size_t total = WIRE_HEADER_BYTES + reader->frame->header.length;
    enum frame_status status = fill(fd, reader->frame->bytes, total, &reader->filled);
    if (status == FRAME_DONE) {
        *frame = reader->frame;
        reader->frame = NULL;
        reader->filled = 0;
    }
    return status;
}

void frame_reader_clear(struct frame_reader *reader) {
    free(reader->frame);
    reader->frame = NULL;
    reader->filled = 0;
}

void frame_push(struct frame_queue *queue, struct frame *frame) {
    frame->next = NULL;
    if (queue->head)
        queue->tail->next = frame;
    else
        queue->head = frame;
    queue->tail = frame;
    queue->count++;
}

void frame_push_latest(struct frame_queue *queue, struct frame *frame) {
    if (frame)
        frame_push(queue, frame);
    if (queue->count > FRAME_LATEST_KEPT)
        free(frame_pop(queue));
}

struct frame *frame_pop(struct frame_queue *queue) {
    struct frame *frame = queue->head;
    if (frame) {
        queue->head = frame->next;
        queue->count--;
    }
    return frame;
}

struct frame *frame_extract(struct frame_queue *queue, uint64_t value) {
    struct frame *previous = NULL;
    for (struct frame *frame = queue->head; frame; previous = frame, frame = frame->next) {
        if (frame->header.value != value)
            continue;
        if (previous)
            previous->next = frame->next;
        else
            queue->head = frame->next;
        if (queue->tail == frame)
            queue->tail = previous;
        queue->count--;
        return frame;
    }
    return NULL;
}

void frame_queue_clear(struct frame_queue *queue) {
    while (queue->head)
        free(frame_pop(queue));
}
