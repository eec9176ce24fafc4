// Everything outside one rank of the reference backend, played from a fuzzer's input. The linker
// puts these in place of its sockets, threads, clock and poll. So its own loops run on the caller's
// thread, over socket pairs, and no address from the input is ever used.
#pragma once

#include "transport/wire.h"

enum {
    WORLD_RANKS = 4,
};

// Each command is one byte, the verb times WORLD_RANKS plus a peer, followed by its arguments.
enum verb {
    VERB_CONNECT, // the peer connects
    VERB_GREET,   // and shows the ticket. Arguments: size, flags.
    VERB_FRAME,   // a well-formed frame: kind, lane, length (2), value (2), a signature (7)
    VERB_BYTES,   // a length, and that many bytes
    VERB_WELCOME, // the peer accepts the rank's connection, and lists so many members
    VERB_ANSWER,  // as VERB_BYTES, on the rank's connection
    VERB_ECHO,    // what the rank has sent to this peer comes back from another
    VERB_HANG_UP, // which of the two connections
    VERB_WAIT,    // time, in 20 ms
    VERB_CALL,    // the rank's own doing
    VERB_COUNT,
};

struct world_actor {
    void (*call)(void);
    void (*stop)(void); // the input is over, and the rank's loop must end
};

void world_begin(const uint8_t *bytes, size_t size, const struct world_actor *actor);
// Checks that the rank has closed all its sockets.
void world_end(void);

// The next bytes of the input, as a number. Zero past its end.
uint64_t world_take(int width);
