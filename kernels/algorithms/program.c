#include "algorithms/program.h"

#include "support/system.h"

#include <stdlib.h>

void program_add(struct program *program, struct move move) {
    if (program->out_of_memory)
        return;
    if (program->count == program->capacity) {
        size_t capacity = program->capacity ? 2 * program->capacity : 4;
        struct move *moves = reallocarray(program->moves, capacity, sizeof *moves);
        if (!moves) {
            program->out_of_memory = true;
            return;
        }
        program->moves = moves;
        program->capacity = capacity;
    }
    program->moves[program->count++] = move;
}

uint32_t program_step_at(const struct program *program, size_t offset, size_t total) {
    return (uint32_t)smaller(program->step_bytes, total - offset);
}
