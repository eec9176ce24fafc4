// Runs a function as a job on GPUs, real or emulated. A team is the ranks that one thread calls
// for.
#pragma once

#include "cuda_driver.h"
#include "nccl.h"

#include <stdbool.h>

enum {
    MAX_RANKS = 72,
    CAPTURE_MODE_THREAD_LOCAL = 1,
};

#define TEST_DRIVER_FUNCTIONS(X)                                                                   \
    DRIVER_FUNCTIONS(X)                                                                            \
    X(cuCtxSetCurrent, (void *context))                                                            \
    X(cuLaunchHostFunc, (void *stream, void (*function)(void *), void *argument))                  \
    X(cuStreamQuery, (void *stream))                                                               \
    X(cuStreamBeginCapture_v2, (void *stream, int mode))                                           \
    X(cuStreamEndCapture, (void *stream, void **graph))                                            \
    X(cuGraphInstantiateWithFlags, (void **executable, void *graph, unsigned long long flags))     \
    X(cuGraphLaunch, (void *executable, void *stream))                                             \
    X(cuGraphDestroy, (void *graph))                                                               \
    X(cuGraphExecDestroy, (void *executable))

extern struct cuda {
#define DECLARE(name, parameters) int(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    TEST_DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
} cuda;

struct member {
    int rank;
    void *context;
    ncclComm_t comm; // destroyed at the end, if still set
    cudaStream_t stream;
    char *memory; // on the GPU
    size_t memory_bytes;
};

struct team {
    int size; // of the job
    int count;
    struct member *members;
};

// Declares `member`.
#define EACH_MEMBER(team)                                                                          \
    for (struct member *member = (team)->members;                                                  \
         member < (team)->members + (team)->count && member_enter(member); member++)

#define CHECK(condition) ((condition) ? (void)0 : team_fail(__FILE__, __LINE__, #condition))
// For NCCL's calls and CUDA's.
#define OK(call) CHECK((call) == 0)

// `layout` has each process's number of ranks, such as "2,1". After it, "t" gives each rank a
// thread, "s" gives a team one stream, and "d" spreads the ranks over two devices. Returns an exit
// status.
int team_run(const char *layout, void (*body)(struct team *team));

_Noreturn void team_fail(const char *file, int line, const char *what);
// Waits for all teams, without the library.
void team_barrier(void);
void team_synchronize(struct team *team);
// Gives each member that much memory or more.
void team_reserve(struct team *team, size_t bytes);
// Makes a new communicator of all ranks.
void team_connect(struct team *team);

// Makes its context current.
bool member_enter(const struct member *member);
// These wait for the member's stream.
void member_write(const struct member *member, size_t offset, const void *bytes, size_t length);
void member_read(const struct member *member, size_t offset, void *bytes, size_t length);
void *member_end_capture(const struct member *member);
// Takes over the graph. The thread must have no capture open.
void *graph_instantiate(void *graph);
