#include "comm_dump.h"

#include "snapshot_api.h"

#include <cerrno>
#include <dlfcn.h>
#include <new>

// Null unless libhangar.so is preloaded too.
#pragma weak hangar_comm_state
#pragma weak hangar_backend_symbol

namespace {

struct Destination {
    std::unordered_map<std::string, std::string> &map;
    bool out_of_memory;
};

// An exception must not pass through the recorder's C frames.
void put(void *context, const char *key, const char *json) noexcept {
    auto *destination = static_cast<Destination *>(context);
    try {
        destination->map[key] = json;
    } catch (const std::bad_alloc &) {
        destination->out_of_memory = true;
    }
}

// The mangled name depends on the C++ library, so ours is asked for its own.
decltype(&ncclCommDump) find_backend_dump() {
    Dl_info own;
    if (!dladdr(reinterpret_cast<void *>(&ncclCommDump), &own) || !own.dli_sname)
        return nullptr;
    void *found = hangar_backend_symbol ? hangar_backend_symbol(own.dli_sname) : nullptr;
    return reinterpret_cast<decltype(&ncclCommDump)>(found ? found
                                                           : dlsym(RTLD_NEXT, own.dli_sname));
}

} // namespace

ncclResult_t ncclCommDump(ncclComm_t comm, std::unordered_map<std::string, std::string> &map) {
    if (auto backend_dump = find_backend_dump())
        return backend_dump(comm, map);
    Destination destination{map, false};
    int status = hangar_comm_state ? hangar_comm_state(comm, put, &destination) : ENODATA;
    if (status == ENODATA)
        return ncclInvalidUsage;
    if (status == EINVAL)
        return ncclInvalidArgument;
    return status || destination.out_of_memory ? ncclSystemError : ncclSuccess;
}
