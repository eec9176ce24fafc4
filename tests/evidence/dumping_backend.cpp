// The reference library, with a ncclCommDump of its own as NCCLX has.
#include "comm_dump.h"

ncclResult_t ncclCommDump(ncclComm_t comm, std::unordered_map<std::string, std::string> &map) {
    int rank = -1;
    ncclResult_t result = ncclCommUserRank(comm, &rank);
    map["fromBackend"] = std::to_string(rank);
    return result;
}
