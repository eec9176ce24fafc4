// A libcuda.so.1 on whose GPU everything has finished at once.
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

GIVES(cuCtxGetCurrent, uintptr_t, 1)
GIVES(cuCtxGetDevice, int, 0)
GIVES(cuEventCreate, uintptr_t, 1)
DOES_NOTHING(cuCtxSetCurrent)
DOES_NOTHING(cuCtxPushCurrent_v2)
DOES_NOTHING(cuCtxPopCurrent_v2)
DOES_NOTHING(cuDevicePrimaryCtxGetState)
DOES_NOTHING(cuDevicePrimaryCtxRetain)
DOES_NOTHING(cuDevicePrimaryCtxRelease_v2)
DOES_NOTHING(cuEventRecord)
DOES_NOTHING(cuEventQuery)
DOES_NOTHING(cuStreamIsCapturing)
DOES_NOTHING(cuThreadExchangeStreamCaptureMode)
DOES_NOTHING(cuMemHostRegister_v2)
DOES_NOTHING(cuMemHostGetDevicePointer_v2)
