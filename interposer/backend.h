// The library that does the work: a table filled from anything with NCCL's API.
#pragma once

#include "nccl.h"

#include <stdbool.h>
#include <stdint.h>

// clang-format off
#define HG_NCCL_FUNCTIONS(X)                                                                       \
    X(ncclGetVersion) X(ncclGetUniqueId) X(ncclGetErrorString) X(ncclGetLastError)                 \
    X(ncclCommInitRank) X(ncclCommInitRankConfig) X(ncclCommInitRankScalable) X(ncclCommInitAll)   \
    X(ncclCommSplit) X(ncclCommShrink) X(ncclCommGetUniqueId) X(ncclCommGrow)                      \
    X(ncclCommFinalize) X(ncclCommDestroy) X(ncclCommAbort) X(ncclCommRevoke)                      \
    X(ncclCommGetAsyncError) X(ncclCommCount) X(ncclCommCuDevice) X(ncclCommUserRank)              \
    X(ncclMemAlloc) X(ncclMemFree) X(ncclCommRegister) X(ncclCommDeregister)                       \
    X(ncclCommWindowRegister) X(ncclCommWindowDeregister) X(ncclDevCommCreate)                     \
    X(ncclDevCommDestroy) X(ncclRedOpCreatePreMulSum) X(ncclRedOpDestroy) X(ncclAllReduce)         \
    X(ncclReduce) X(ncclReduceScatter) X(ncclBroadcast) X(ncclBcast) X(ncclAllGather)              \
    X(ncclAlltoAll) X(ncclGather) X(ncclScatter) X(ncclSend) X(ncclRecv) X(ncclGroupStart)         \
    X(ncclGroupEnd) X(ncclGroupSimulateEnd) X(ncclAllReduceConfig) X(ncclReduceConfig)             \
    X(ncclReduceScatterConfig) X(ncclBroadcastConfig) X(ncclAllGatherConfig)                       \
    X(ncclAlltoAllConfig) X(ncclGatherConfig) X(ncclScatterConfig) X(ncclCommSuspend)              \
    X(ncclCommResume) X(ncclCommMemStats) X(ncclWinGetUserPtr) X(ncclPutSignal) X(ncclSignal)      \
    X(ncclWaitSignal)
// clang-format on

struct hg_backend {
#define HG_MEMBER(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
    HG_NCCL_FUNCTIONS(HG_MEMBER)
#undef HG_MEMBER
    void *handle;
    const char *path;
    uintptr_t start, end; // of its code and data in memory
};

// The table that a call from `caller` belongs to. Never NULL: with no library at all, every entry
// is. A library that calls its own API through us gets its own table back.
const struct hg_backend *hg_backend(const void *caller);

static inline bool hg_backend_holds(const struct hg_backend *backend, const void *address) {
    return (uintptr_t)address >= backend->start && (uintptr_t)address < backend->end;
}

// Says once per function that the backend lacks it, and gives the error to return.
ncclResult_t hg_backend_lacks(const struct hg_backend *backend, const char *name);

#define HG_FORWARD(backend, name, ...)                                                             \
    ((backend)->name ? (backend)->name(__VA_ARGS__) : hg_backend_lacks(backend, #name))

// What dlsym should return for an NCCL function that it found at `found`: our wrapper, or `found`
// itself if that is in a second copy of NCCL, which is then recorded through the plugin alone.
void *hg_backend_intercept(const char *name, void *found);

// Whether `name` is one of our wrappers with nothing behind it, which a lookup should not find.
bool hg_backend_would_lack(const char *name);

// This library's own file, or NULL.
const char *hg_own_path(void);
