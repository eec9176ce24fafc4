// Reduction operators, built in or made by the caller.
#pragma once

#include "core/comm.h"

// Copies what it needs, because the operator may be destroyed before the group ends.
ncclResult_t reductions_resolve(const char *function, struct ncclComm *comm, ncclRedOp_t op,
                                struct operation *operation);
