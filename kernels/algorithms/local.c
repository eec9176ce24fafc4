// Work with no peer: a collective of one rank, or a receive from oneself.
#include "algorithms/program.h"

void local_build(struct program *program, const struct operation *operation) {
    size_t total = operation_bytes(operation);
    for (size_t at = 0; at < total; at += program->step_bytes)
        program_add(program, (struct move){.source = operation->send + at,
                                           .target = operation->recv + at,
                                           .bytes = program_step_at(program, at, total),
                                           .reduces = operation_reduces(operation)});
}
