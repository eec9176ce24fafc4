#include "wire_world.h"

#include "fuzzer.h"
#include "support/system.h"
#include "transport/frame.h"
#include "transport/gate.h"
#include "transport/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_SOCKETS = 4 * GATE_MAX_VISITORS,
    MAX_POLLS_TO_STOP = 2 * MAX_SOCKETS,
};

struct peer {
    int in, out;              // its ends of the connection that it opened, and of the rank's
    struct frame_reader sent; // by the rank
    bool has_ticket;
};

static struct {
    const uint8_t *next, *end;
    const struct world_actor *actor;
    struct peer peers[WORLD_RANKS];
    int own_ends[MAX_SOCKETS], ranks_ends[MAX_SOCKETS], sockets;
    int knocking[MAX_SOCKETS], knocked, accepted;
    int listener;
    int polls_to_stop;
    uint64_t now_us;
} world;

uint64_t world_take(int width) {
    uint64_t value = 0;
    for (int i = 0; i < width && world.next < world.end; i++)
        value |= (uint64_t)*world.next++ << 8 * i;
    return value;
}

// Returns the rank's end, or -1.
static int make_pair(int *own_end) {
    int ends[2];
    if (world.sockets == MAX_SOCKETS || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends))
        return -1;
    *own_end = world.own_ends[world.sockets] = ends[0];
    return world.ranks_ends[world.sockets++] = ends[1];
}

static void send_frame(int fd, struct frame *frame) {
    frame->moved = 0;
    frame_write(frame, fd);
    free(frame);
}

static void send_bytes(int fd) {
    size_t length = world_take(1);
    length = smaller(length, (size_t)(world.end - world.next));
    send(fd, world.next, length, MSG_NOSIGNAL);
    world.next += length;
}

static void knock(struct peer *peer) {
    int fd = world.listener < 0 ? -1 : make_pair(&peer->in);
    if (fd < 0)
        return;
    peer->has_ticket = false;
    world.knocking[world.knocked++] = fd;
    eventfd_write(world.listener, 1);
}

static void greet(struct peer *peer, int rank) {
    struct wire_hello hello = {.rank = rank, .size = (int)world_take(1), .member = {{4}}};
    hello.ticket.secret[0] = world_take(1) & 1; // the right ticket is all zeros
    peer->has_ticket |= !hello.ticket.secret[0];
    send_frame(peer->in, frame_create_hello(&hello));
}

static struct signature take_signature(void) {
    struct signature call;
    call.number = world_take(1);
    call.count = world_take(1);
    call.rank = (int)world_take(1);
    call.peer = (int)world_take(1);
    call.function = world_take(1);
    call.type = world_take(1);
    call.reduction = world_take(1);
    call.on_gpu = call.reduction >> 7;
    call.reduction &= 0x7f;
    return call;
}

static void send_any_frame(int fd) {
    struct wire_header header;
    header.kind = world_take(1);
    header.lane = world_take(1);
    header.length = world_take(2);
    header.value = world_take(2);
    header.call = take_signature();
    struct frame *frame = frame_create(header);
    memset(frame_payload(frame), 0, header.length);
    if (header.kind == WIRE_DISPUTE && header.length == WIRE_DISAGREEMENT_BYTES)
        wire_encode_disagreement(frame_payload(frame),
                                 &(struct disagreement){header.call, take_signature(), 2});
    for (size_t at = 0; header.kind == WIRE_MAIL && at < header.length; at += WIRE_MEMBER_BYTES)
        frame_payload(frame)[at] = 4; // each member's IP version
    send_frame(fd, frame);
}

static void welcome(int fd) {
    static const struct wire_member members[WORLD_RANKS] = {{{4}}, {{6}}, {{4}}, {{4}}};
    send_frame(fd, frame_create_welcome(members, world_take(1) % (WORLD_RANKS + 1)));
}

// With two ranks, or one call on all, this makes a conversation that is nearly right.
static void echo(struct peer *peer) {
    int fd = world.peers[world_take(1) % WORLD_RANKS].in;
    struct frame *frame;
    enum frame_status status;
    while ((status = frame_read(&peer->sent, peer->out, WIRE_MAX_PAYLOAD, &frame)) == FRAME_DONE)
        if (frame->header.kind == WIRE_HELLO)
            free(frame);
        else
            send_frame(fd, frame);
    require(status != FRAME_MALFORMED, "the rank sends only well-formed frames");
}

// Bytes of the input may spell the ticket, so after those nothing is known.
static void check_strangers(void) {
    for (struct peer *peer = world.peers; peer < world.peers + WORLD_RANKS; peer++)
        require(peer->has_ticket || recv(peer->in, &(char){0}, 1, MSG_PEEK) <= 0,
                "a stranger gets no answer");
}

static void obey(void) {
    int command = (int)world_take(1), rank = command % WORLD_RANKS;
    struct peer *peer = &world.peers[rank];
    switch ((enum verb)(command / WORLD_RANKS % VERB_COUNT)) {
    case VERB_CONNECT: knock(peer); break;
    case VERB_GREET: greet(peer, rank); break;
    case VERB_FRAME: send_any_frame(peer->in); break;
    case VERB_BYTES:
        peer->has_ticket = true;
        send_bytes(peer->in);
        break;
    case VERB_WELCOME: welcome(peer->out); break;
    case VERB_ANSWER: send_bytes(peer->out); break;
    case VERB_ECHO: echo(peer); break;
    case VERB_HANG_UP: shutdown(world_take(1) & 1 ? peer->out : peer->in, SHUT_RDWR); break;
    case VERB_WAIT: world.now_us += world_take(1) * 20000; break;
    default: world.actor->call();
    }
}

void world_begin(const uint8_t *bytes, size_t size, const struct world_actor *actor) {
    memset(&world, 0, sizeof world);
    world.next = bytes;
    world.end = bytes + size;
    world.actor = actor;
    world.listener = -1;
    world.now_us = 1;
    for (int rank = 0; rank < WORLD_RANKS; rank++)
        world.peers[rank].in = world.peers[rank].out = -1;
}

void world_end(void) {
    check_strangers();
    while (world.accepted < world.knocked)
        close(world.knocking[world.accepted++]);
    for (int i = 0; i < world.sockets; i++)
        close(world.own_ends[i]);
    if (world.listener >= 0)
        close(world.listener);
    for (int i = 0; i < world.sockets; i++)
        require(fcntl(world.ranks_ends[i], F_GETFD) < 0, "the rank closes every socket");
    for (int rank = 0; rank < WORLD_RANKS; rank++)
        frame_reader_clear(&world.peers[rank].sent);
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
__typeof__(poll) __wrap_poll, __real_poll;
__typeof__(getentropy) __wrap_getentropy;
__typeof__(socket_listen) __wrap_socket_listen;
__typeof__(socket_accept) __wrap_socket_accept;
__typeof__(socket_connect) __wrap_socket_connect;
__typeof__(system_now_us) __wrap_system_now_us;
__typeof__(system_start_thread) __wrap_system_start_thread;

// The world moves only when the rank has nothing left to do.
int __wrap_poll(struct pollfd *fds, nfds_t count, int timeout_ms) {
    (void)timeout_ms;
    if (world.next == world.end) {
        require(world.polls_to_stop < MAX_POLLS_TO_STOP, "the rank can be stopped");
        if (world.polls_to_stop++ > 0)
            world.actor->stop();
        if (world.listener >= 0)
            eventfd_write(world.listener, 1);
        for (int i = 0; world.polls_to_stop > 1 && i < world.sockets; i++)
            shutdown(world.own_ends[i], SHUT_WR);
    }
    int ready = __real_poll(fds, count, 0);
    if (ready || world.next == world.end)
        return ready;
    obey();
    return __real_poll(fds, count, 0);
}

int __wrap_getentropy(void *bytes, size_t length) {
    memset(bytes, 0, length);
    return 0;
}

ncclResult_t __wrap_socket_listen(int *fd, struct wire_address *address) {
    world.listener = eventfd(0, EFD_NONBLOCK);
    *fd = dup(world.listener);
    *address = (struct wire_address){4};
    return ncclSuccess;
}

// Only a failure ends a rendezvous that ranks are missing from.
int __wrap_socket_accept(int listener) {
    if (world.accepted < world.knocked)
        return world.knocking[world.accepted++];
    eventfd_read(listener, &(eventfd_t){0});
    errno = world.polls_to_stop > 1 ? EMFILE : EAGAIN;
    return -1;
}

// A member's port is its rank.
ncclResult_t __wrap_socket_connect(int *fd, const struct wire_address *address) {
    *fd = make_pair(&world.peers[address->port % WORLD_RANKS].out);
    return *fd < 0 ? ncclSystemError : ncclSuccess;
}

uint64_t __wrap_system_now_us(void) {
    return world.now_us;
}

static void *do_nothing(void *argument) {
    return argument;
}

// The caller is left a thread to join or detach.
ncclResult_t __wrap_system_start_thread(pthread_t *thread, const char *name, void *(*body)(void *),
                                        void *argument) {
    (void)name;
    body(argument);
    require(pthread_create(thread, NULL, do_nothing, NULL) == 0, "a thread can be started");
    return ncclSuccess;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
