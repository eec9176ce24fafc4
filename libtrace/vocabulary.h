// The enumerations that rings, dumps and reports share. Dumps hold their names, never the numbers.
#pragma once

#include "kinds.h"

#include <stdbool.h>
#include <stddef.h>

#define HG_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HG_MIN(a, b) ((a) < (b) ? (a) : (b))
#define HG_MAX(a, b) ((a) > (b) ? (a) : (b))

// In NCCL's order, from 1.
enum hg_type {
    HG_TYPE_UNKNOWN,
    HG_INT8,
    HG_UINT8,
    HG_INT32,
    HG_UINT32,
    HG_INT64,
    HG_UINT64,
    HG_FLOAT16,
    HG_FLOAT32,
    HG_FLOAT64,
    HG_BFLOAT16,
    HG_FLOAT8_E4M3,
    HG_FLOAT8_E5M2,
};

// In NCCL's order, from 1.
enum hg_reduction {
    HG_NO_REDUCTION,
    HG_SUM,
    HG_PROD,
    HG_MAXIMUM,
    HG_MINIMUM,
    HG_AVG,
    HG_PREMUL_SUM,
};

// In NCCL's order.
enum hg_result {
    HG_SUCCESS,
    HG_CUDA_ERROR,
    HG_SYSTEM_ERROR,
    HG_INTERNAL_ERROR,
    HG_INVALID_ARGUMENT,
    HG_INVALID_USAGE,
    HG_REMOTE_ERROR,
    HG_IN_PROGRESS,
    HG_OTHER_ERROR,
};

// In NCCL's order, from 1.
enum hg_algorithm {
    HG_ALGO_UNKNOWN,
    HG_ALGO_TREE,
    HG_ALGO_RING,
    HG_ALGO_COLLNET_DIRECT,
    HG_ALGO_COLLNET_CHAIN,
    HG_ALGO_NVLS,
    HG_ALGO_NVLS_TREE,
    HG_ALGO_PAT,
};

// In NCCL's order, from 1.
enum hg_protocol {
    HG_PROTO_UNKNOWN,
    HG_PROTO_LL,
    HG_PROTO_LL128,
    HG_PROTO_SIMPLE,
};

enum hg_state {
    HG_CALLED,    // the host is in the call, or in the group around it
    HG_ENQUEUED,  // the library has launched it
    HG_STARTED,   // its stream has reached it
    HG_COMPLETED, // its stream has passed it
};

// How an operation ended if it did not complete. Its state stays what it was then.
enum hg_outcome {
    HG_NO_OUTCOME,
    HG_REJECTED, // never issued, so it has no place in a sequence
    HG_FAILED,
    HG_ABORTED,
    HG_UNTRACKED, // enqueued, with no way to learn more
};

enum hg_phase {
    HG_INITIALIZING,
    HG_READY,
    HG_CLOSING,
    HG_FINALIZED,
    HG_DESTROYED,
    HG_COMM_ABORTED,
    HG_INIT_FAILED,
};

enum hg_fate {
    HG_RUNNING,
    HG_FROZEN,
    HG_EXITED,
    HG_DEAD,
};

enum hg_trigger {
    HG_ON_WATCHDOG,
    HG_ON_RECOVERY,
    HG_ON_SIGNAL,
    HG_ON_CALL,
    HG_ON_ERROR,
    HG_ON_ABORT,
    HG_ON_EXIT,
    HG_ON_CORRUPTION,
    HG_ON_OUTSIDE,
};

// Whether somebody asked for the dump, so that its time says nothing of the process.
static inline bool hg_is_on_request(enum hg_trigger trigger) {
    return trigger == HG_ON_SIGNAL || trigger == HG_ON_CALL || trigger == HG_ON_OUTSIDE;
}

enum hg_incident_kind {
    HG_INCIDENT_STALL, // outside NCCL, and for a timeout or more it did no work
    HG_INCIDENT_PAUSE, // outside NCCL, and it worked or was expected to pause
    HG_INCIDENT_WAIT,  // in an operation
};

// A transfer's five stages. `recv` and `send` are from the proxy's side: when sending it receives
// from the GPU and sends to the network, and when receiving it does the reverse.
enum hg_stage {
    HG_STAGE_CREATE,
    HG_STAGE_POST,
    HG_STAGE_RECV,
    HG_STAGE_SEND,
    HG_STAGE_DONE,
    HG_STAGES,
};

// From the least telling to the most.
enum hg_exception_state {
    HG_EXCEPTION_CAUGHT,   // the job went on
    HG_EXCEPTION_HANDLING, // a thread is in an `except`, `finally` or `__exit__` because of it
    HG_EXCEPTION_FATAL,    // it ends the process, though exit handlers may still be running
};

enum hg_exception_source {
    HG_FROM_PYTHON,
    HG_FROM_LIBRARY, // thrown in the C++ of PyTorch, CUDA or NCCL
    HG_FROM_SIGNAL,  // a fault or an abort
};

struct hg_names {
    const char *const *names;
    unsigned count;
};

extern const struct hg_names hg_kinds, hg_types, hg_reductions, hg_results, hg_states, hg_outcomes,
    hg_phases, hg_fates, hg_triggers, hg_stages, hg_algorithms, hg_protocols, hg_incident_kinds,
    hg_exception_states, hg_exception_sources;

// "unknown" for a value out of range.
const char *hg_name(const struct hg_names *names, unsigned value);
// Ignores case. -1 for a name that is not there.
int hg_value(const struct hg_names *names, const char *name);

// 0 for an unknown type.
size_t hg_type_size(enum hg_type type);
