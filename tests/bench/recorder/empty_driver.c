// A libcuda.so.1 on whose GPU everything has finished at once.
#include "../../end_to_end/programs/driver_stubs.h"

CONTEXT_FUNCTIONS
GIVES(cuEventCreate, uintptr_t, 1)
DOES_NOTHING(cuEventRecord)
DOES_NOTHING(cuEventQuery)
DOES_NOTHING(cuStreamIsCapturing)
DOES_NOTHING(cuStreamQuery)
DOES_NOTHING(cuStreamSynchronize)
DOES_NOTHING(cuMemAlloc_v2)
DOES_NOTHING(cuCtxGetStreamPriorityRange)
DOES_NOTHING(cuStreamCreateWithPriority)
DOES_NOTHING(cuPointerGetAttributes)
DOES_NOTHING(cuMemcpyDtoHAsync_v2)
DOES_NOTHING(cuLaunchKernel)
DOES_NOTHING(cuStreamWaitEvent)

DRIVER(cuStreamGetCtx, void *stream, uintptr_t *context) {
    (void)stream;
    *context = THE_CONTEXT;
    return 0;
}

DRIVER(cuFuncGetName, const char **name, const char *kernel) {
    *name = kernel;
    return 0;
}
