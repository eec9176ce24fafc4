// Two ranks finish one AllReduce, and only rank 0 begins a second. Prints each rank's map, once
// rank 0's shows that operation, as a JSON array.
#include "comm_dump.h"

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <unistd.h>

using Map = std::unordered_map<std::string, std::string>;

static void check(ncclResult_t result) {
    if (result != ncclSuccess) {
        std::fprintf(stderr, "result %d\n", result);
        std::_Exit(1);
    }
}

static void all_reduce(ncclComm_t comm, size_t count) {
    float values[64] = {};
    check(ncclAllReduce(values, values, count, ncclFloat32, ncclSum, comm, nullptr));
}

static void join(ncclComm_t *comm, ncclUniqueId id, int rank) {
    check(ncclCommInitRank(comm, 2, id, rank));
    all_reduce(*comm, 8);
}

static void print(const Map &map, const char *after) {
    char separator = '{';
    for (const auto &entry : map) {
        std::printf("%c\"%s\": %s", separator, entry.first.c_str(), entry.second.c_str());
        separator = ',';
    }
    std::printf("}%s", after);
}

int main() {
    ncclUniqueId id;
    ncclComm_t comms[2];
    check(ncclGetUniqueId(&id));
    std::thread peer(join, &comms[1], id, 1);
    join(&comms[0], id, 0);
    peer.join();
    std::thread(all_reduce, comms[0], 64).detach();
    Map stuck, idle;
    do {
        usleep(1000);
        check(ncclCommDump(comms[0], stuck));
    } while (stuck.count("PT_activeOps") && stuck["PT_activeOps"] == "[]");
    check(ncclCommDump(comms[1], idle));
    std::printf("[");
    print(stuck, ",");
    print(idle, "]\n");
    std::fflush(stdout);
    std::_Exit(0);
}
