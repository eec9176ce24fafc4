// For the stand-ins for libcuda.so.1: the functions that only the recorder looks up.
#pragma once

#include <stdint.h>

#define DRIVER(name, ...)                                                                          \
    __attribute__((visibility("default"))) int name(__VA_ARGS__);                                  \
    int name(__VA_ARGS__)
#define DOES_NOTHING(name)                                                                         \
    DRIVER(name, void) {                                                                           \
        return 0;                                                                                  \
    }
#define GIVES(name, type, value)                                                                   \
    DRIVER(name, __typeof__(type) *out) {                                                          \
        *out = value;                                                                              \
        return 0;                                                                                  \
    }

// One device with one context.
#define THE_CONTEXT 1
#define CONTEXT_FUNCTIONS                                                                          \
    GIVES(cuCtxGetCurrent, uintptr_t, THE_CONTEXT)                                                 \
    GIVES(cuCtxGetDevice, int, 0)                                                                  \
    DOES_NOTHING(cuCtxSetCurrent)                                                                  \
    DOES_NOTHING(cuCtxPushCurrent_v2)                                                              \
    DOES_NOTHING(cuCtxPopCurrent_v2)                                                               \
    DOES_NOTHING(cuDevicePrimaryCtxGetState)                                                       \
    DOES_NOTHING(cuDevicePrimaryCtxRetain)                                                         \
    DOES_NOTHING(cuDevicePrimaryCtxRelease_v2)                                                     \
    DOES_NOTHING(cuThreadExchangeStreamCaptureMode)                                                \
    DOES_NOTHING(cuMemHostRegister_v2)
