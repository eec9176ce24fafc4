// A libcuda.so.1 on whose GPU everything has finished at once.
#include "../../end_to_end/programs/driver_stubs.h"

CONTEXT_FUNCTIONS
GIVES(cuEventCreate, uintptr_t, 1)
DOES_NOTHING(cuEventRecord)
DOES_NOTHING(cuEventQuery)
DOES_NOTHING(cuStreamIsCapturing)
DOES_NOTHING(cuMemHostGetDevicePointer_v2)
