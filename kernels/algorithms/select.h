// Chooses the algorithm and the protocol of each operation.
#pragma once

#include "algorithms/program.h"

// For each collective, one bit per choice that the user allows.
struct selection {
    unsigned algorithms[COLLECTIVE_COUNT];
    unsigned protocols[COLLECTIVE_COUNT];
};

// Reads NCCL_ALGO and NCCL_PROTO.
ncclResult_t select_read_settings(struct selection *selection);

// A receive from oneself must come with `send` set to the matching send's buffer. The caller frees
// `program->moves`, after a failure too.
ncclResult_t select_program(const struct selection *selection, const struct operation *operation,
                            int rank, int size, struct program *program);
