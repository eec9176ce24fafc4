// AllReduce over a binary tree: reduce up to rank 0, then copy down.
#include "algorithms/program.h"

void tree_build(struct program *program, const struct operation *operation) {
    int rank = program->rank;
    struct peers parent = rank > 0 ? one_peer((rank - 1) / 2) : (struct peers){0};
    struct peers children = {0};
    for (int child = 2 * rank + 1; child <= 2 * rank + 2 && child < program->size; child++)
        children.ranks[children.count++] = child;

    size_t total = operation_bytes(operation);
    for (size_t at = 0; at < total; at += program->step_bytes)
        program_add(program, (struct move){.source = operation->send + at,
                                           .target = rank == 0 ? operation->recv + at : NULL,
                                           .bytes = program_step_at(program, at, total),
                                           .reduces = true,
                                           .from = children,
                                           .to = parent});
    for (size_t at = 0; at < total; at += program->step_bytes)
        program_add(program, (struct move){.source = operation->recv + at,
                                           .target = operation->recv + at,
                                           .bytes = program_step_at(program, at, total),
                                           .from = parent,
                                           .to = children});
}
