// The part of the CUDA driver's interface that the reference backend uses, declared here so that it
// builds without CUDA. The tests compare this with NVIDIA's header.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    DRIVER_OK = 0,
    DRIVER_NOT_READY = 600,
    DRIVER_PEER_ALREADY_ENABLED = 704,

    DRIVER_DEVICE_MULTIPROCESSORS = 16,
    DRIVER_DEVICE_HAS_FABRIC_HANDLES = 128,
    DRIVER_POINTER_MEMORY_TYPE = 2,
    DRIVER_POINTER_IS_MANAGED = 8,
    DRIVER_POINTER_DEVICE = 9,
    DRIVER_POINTER_IS_FROM_MALLOC = 10,
    DRIVER_POINTER_RANGE_START = 11,
    DRIVER_POINTER_RANGE_SIZE = 12,
    DRIVER_MEMORY_HOST = 1,
    DRIVER_MEMORY_DEVICE = 2,

    DRIVER_STREAM_NON_BLOCKING = 1,
    DRIVER_STREAM_PER_THREAD = 2,
    DRIVER_CAPTURE_ACTIVE = 1,
    DRIVER_CAPTURE_MODE_RELAXED = 2,
    DRIVER_EVENT_WITHOUT_TIMING = 2,
    DRIVER_EVENT_EXTERNAL = 1, // of a record or a wait, under capture
    DRIVER_REGISTER_PORTABLE_AND_MAPPED = 3,
    DRIVER_IPC_LAZY_PEER_ACCESS = 1,

    DRIVER_ALLOCATION_PINNED = 1,
    DRIVER_HANDLE_FABRIC = 8,
    DRIVER_LOCATION_DEVICE = 1,
    DRIVER_ACCESS_READ_WRITE = 3,
};

// An IPC handle or a fabric handle.
struct driver_handle {
    uint8_t bytes[64];
};

struct driver_allocation {
    int type, handle_types;
    int location_type, device;
    void *unused;
    uint8_t flags[8];
};

struct driver_access {
    int location_type, device;
    int flags;
};

// Each returns a status. Device addresses are passed as pointers, which are as wide.
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit, (unsigned flags))                                                                    \
    X(cuGetErrorName, (int status, const char **name))                                             \
    X(cuDeviceGet, (int *device, int ordinal))                                                     \
    X(cuDeviceGetAttribute, (int *value, int attribute, int device))                               \
    X(cuDeviceGetPCIBusId, (char *text, int length, int device))                                   \
    X(cuDevicePrimaryCtxRetain, (void **context, int device))                                      \
    X(cuCtxGetCurrent, (void **context))                                                           \
    X(cuCtxGetDevice, (int *device))                                                               \
    X(cuCtxGetId, (void *context, unsigned long long *id))                                         \
    X(cuCtxPushCurrent_v2, (void *context))                                                        \
    X(cuCtxPopCurrent_v2, (void **context))                                                        \
    X(cuCtxEnablePeerAccess, (void *peer, unsigned flags))                                         \
    X(cuThreadExchangeStreamCaptureMode, (int *mode))                                              \
    X(cuModuleLoadData, (void **module, const void *image))                                        \
    X(cuModuleGetFunction, (void **function, void *module, const char *name))                      \
    X(cuLaunchKernel, (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,          \
                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,      \
                       void *stream, void **arguments, void **extra))                              \
    X(cuMemAlloc_v2, (void **address, size_t bytes))                                               \
    X(cuMemFree_v2, (void *address))                                                               \
    X(cuMemHostRegister_v2, (void *memory, size_t bytes, unsigned flags))                          \
    X(cuMemHostUnregister, (void *memory))                                                         \
    X(cuMemHostGetDevicePointer_v2, (void **address, void *memory, unsigned flags))                \
    X(cuMemsetD8Async, (void *address, unsigned char value, size_t bytes, void *stream))           \
    X(cuMemcpyAsync, (void *target, const void *source, size_t bytes, void *stream))               \
    X(cuMemcpyHtoDAsync_v2, (void *target, const void *source, size_t bytes, void *stream))        \
    X(cuPointerGetAttributes, (unsigned count, int *which, void **values, const void *address))    \
    X(cuIpcGetMemHandle, (struct driver_handle * handle, void *address))                           \
    X(cuIpcOpenMemHandle_v2, (void **address, struct driver_handle handle, unsigned flags))        \
    X(cuIpcCloseMemHandle, (void *address))                                                        \
    X(cuMemGetAllocationGranularity,                                                               \
      (size_t * bytes, const struct driver_allocation *kind, int option))                          \
    X(cuMemCreate, (unsigned long long *memory, size_t bytes,                                      \
                    const struct driver_allocation *kind, unsigned long long flags))               \
    X(cuMemRelease, (unsigned long long memory))                                                   \
    X(cuMemExportToShareableHandle,                                                                \
      (void *handle, unsigned long long memory, int type, unsigned long long flags))               \
    X(cuMemImportFromShareableHandle, (unsigned long long *memory, void *handle, int type))        \
    X(cuMemAddressReserve,                                                                         \
      (void **address, size_t bytes, size_t alignment, void *hint, unsigned long long flags))      \
    X(cuMemAddressFree, (void *address, size_t bytes))                                             \
    X(cuMemMap, (void *address, size_t bytes, size_t offset, unsigned long long memory,            \
                 unsigned long long flags))                                                        \
    X(cuMemUnmap, (void *address, size_t bytes))                                                   \
    X(cuMemSetAccess,                                                                              \
      (void *address, size_t bytes, const struct driver_access *access, size_t count))             \
    X(cuStreamCreate, (void **stream, unsigned flags))                                             \
    X(cuStreamSynchronize, (void *stream))                                                         \
    X(cuStreamDestroy_v2, (void *stream))                                                          \
    X(cuStreamGetCaptureInfo_v2, (void *stream, int *status, uint64_t *id, void **graph,           \
                                  void *dependencies, void *dependency_count))                     \
    X(cuStreamWaitEvent, (void *stream, void *event, unsigned flags))                              \
    X(cuEventCreate, (void **event, unsigned flags))                                               \
    X(cuEventRecordWithFlags, (void *event, void *stream, unsigned flags))                         \
    X(cuEventQuery, (void *event))                                                                 \
    X(cuEventDestroy_v2, (void *event))
