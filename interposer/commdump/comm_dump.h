// NCCLX's and RCCLX's extension of NCCL's API. It has C++ linkage, as it does there.
#pragma once

#include "nccl.h"

#include <string>
#include <unordered_map>

// Adds one communicator's state to `map`, each value as JSON text.
__attribute__((visibility("default"))) ncclResult_t
ncclCommDump(ncclComm_t comm, std::unordered_map<std::string, std::string> &map);
