// The few CUDA driver calls that we make, found at run time in the driver that the job loaded.
#pragma once

#include "system.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CU_LIBRARY "libcuda.so.1"

enum {
    CU_OK = 0,
    CU_NOT_INITIALIZED = 3,
    CU_DEINITIALIZED = 4,
    CU_NOT_READY = 600,
    CU_CONTEXT_DESTROYED = 709,
    CU_ALREADY_REGISTERED = 712,
    CU_EVENT_WITHOUT_TIMING = 2,
    CU_CAPTURE_ACTIVE = 1,
    CU_CAPTURE_MODE_RELAXED = 2,
    CU_REGISTER_PORTABLE = 1,
    CU_NON_BLOCKING_STREAM = 1,
    CU_MAY_OVERLAP = 6, // a launch's attribute: programmatic stream serialization
    CU_POINTER_MEMORY_TYPE = 2,
    CU_POINTER_DEVICE = 9,
    CU_POINTER_RANGE_START = 11,
    CU_POINTER_RANGE_SIZE = 12,
    CU_MEMORY_HOST = 1,
    CU_MEMORY_DEVICE = 2,
};

#define CU_STREAM_PER_THREAD ((void *)2)

// The null, legacy and per-thread streams belong to whichever context is current.
static inline bool hg_is_default_stream(const void *stream) {
    return (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD;
}

// CUlaunchAttribute and CUlaunchConfig.
struct hg_launch_attribute {
    int id;
    uint64_t value[8];
};

struct hg_launch_config {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    const struct hg_launch_attribute *attributes;
    unsigned attribute_count;
};

struct hg_driver {
    int (*cuCtxGetCurrent)(void **context);
    int (*cuCtxSetCurrent)(void *context);
    int (*cuCtxGetDevice)(int *device);
    int (*cuCtxPushCurrent_v2)(void *context);
    int (*cuCtxPopCurrent_v2)(void **context);
    int (*cuDevicePrimaryCtxGetState)(int device, unsigned *flags, int *active);
    int (*cuDevicePrimaryCtxRetain)(void **context, int device);
    int (*cuDevicePrimaryCtxRelease_v2)(int device);
    int (*cuEventCreate)(void **event, unsigned flags);
    int (*cuEventRecord)(void *event, void *stream);
    int (*cuEventQuery)(void *event);
    int (*cuStreamIsCapturing)(void *stream, int *status);
    int (*cuThreadExchangeStreamCaptureMode)(int *mode);

    // NULL in older drivers.
    int (*cuDeviceGetPCIBusId)(char *text, int size, int device);
    int (*cuCtxGetId)(void *context, unsigned long long *id);
    int (*cuStreamGetCaptureInfo_v2)(void *stream, int *status, uint64_t *id, void **graph,
                                     void *dependencies, void *dependency_count);
    int (*cuFuncGetName)(const char **name, void *function);
    int (*cuCtxFromGreenCtx)(void **context, void *green);
    int (*cuKernelGetName)(const char **name, void *kernel);

    bool follows_kernels; // it has all of the rest
    int (*cuStreamQuery)(void *stream);
    int (*cuStreamSynchronize)(void *stream);
    int (*cuStreamGetCtx)(void *stream, void **context);
    int (*cuCtxGetStreamPriorityRange)(int *least, int *greatest);
    int (*cuStreamCreateWithPriority)(void **stream, unsigned flags, int priority);
    int (*cuMemAlloc_v2)(uint64_t *address, size_t size);
    int (*cuMemHostRegister_v2)(void *memory, size_t size, unsigned flags);
    int (*cuPointerGetAttributes)(unsigned count, int *which, void **values, uint64_t address);
    int (*cuMemcpyDtoHAsync_v2)(void *target, uint64_t source, size_t size, void *stream);
};

extern const struct hg_driver *hg_found_driver;
const struct hg_driver *hg_find_driver(void);

// NULL if the job has not loaded the driver.
static inline const struct hg_driver *hg_driver(void) {
    const struct hg_driver *known = HG_LOAD(hg_found_driver);
    return known ? known : hg_find_driver();
}

// For our own threads. In the default mode, a query from any thread would spoil a capture on
// another.
void hg_relax_capture_mode(void);

static inline bool hg_is_capturing(const struct hg_driver *driver, void *stream) {
    int status = 0;
    return driver->cuStreamIsCapturing(stream, &status) == CU_OK && status;
}
