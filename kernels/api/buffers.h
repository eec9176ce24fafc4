// Checks a call's buffers, and finds whether the CPU or the GPU is to work on them.
#pragma once

#include "core/comm.h"

// Sets `operation->on_gpu`.
ncclResult_t buffers_locate(const char *function, const struct ncclComm *comm,
                            struct operation *operation);
