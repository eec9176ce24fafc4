// A send to, or a receive from, another rank.
#include "algorithms/program.h"

void direct_build(struct program *program, const struct operation *operation) {
    size_t total = operation_bytes(operation);
    struct peers peer = one_peer(operation->peer);
    bool sends = operation->function == FUNCTION_SEND;
    // An empty message still takes a step, so that it pairs with its receive.
    if (total == 0)
        program_add(program, sends ? (struct move){.to = peer} : (struct move){.from = peer});
    for (size_t at = 0; at < total; at += program->step_bytes) {
        uint32_t bytes = program_step_at(program, at, total);
        if (sends)
            program_add(program,
                        (struct move){.source = operation->send + at, .bytes = bytes, .to = peer});
        else
            program_add(program, (struct move){
                                     .target = operation->recv + at, .bytes = bytes, .from = peer});
    }
}
