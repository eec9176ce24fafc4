// The text behind ncclGetLastError, and the log that NCCL_DEBUG turns on.
#pragma once

#include "nccl.h"

enum log_level {
    LOG_WARN = 2,
    LOG_INFO = 3,
};

// Records the cause where a failure is first seen, and yields `result`.
#define FAIL(result, ...) (error_record(__VA_ARGS__), (result))

#define RETURN_IF_FAILED(call)                                                                     \
    do {                                                                                           \
        ncclResult_t failure_ = (call);                                                            \
        if (failure_ != ncclSuccess)                                                               \
            return failure_;                                                                       \
    } while (0)

#define REQUIRE_POINTER(function, pointer)                                                         \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return FAIL(ncclInvalidArgument, "%s: %s is NULL", function, #pointer);                \
    } while (0)

#define OUT_OF_MEMORY() FAIL(ncclSystemError, "out of memory")

__attribute__((format(printf, 1, 2))) void error_record(const char *format, ...);

// The process's latest error. Valid until this thread asks again.
const char *error_last(void);

// Has the signature of the logger that NCCL hands to plugins.
__attribute__((format(printf, 5, 6))) void
error_log(int level, unsigned long flags, const char *file, int line, const char *format, ...);
