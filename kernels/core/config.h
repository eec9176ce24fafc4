// The parts of ncclConfig_t that mean something here.
#pragma once

#include "nccl.h"

#include <stdbool.h>

struct config {
    bool blocking;
    bool named;
    char name[256];
};

// `given` may be NULL, or come from an older NCCL's header.
ncclResult_t config_parse(const char *function, const ncclConfig_t *given, struct config *config);
