#include "copy_driver.h"

#include "isolation.h"
#include "verifier.h"

#include <pthread.h>

#define FIND(name) (driver.name = (__typeof__(driver.name))hg_recorder->dlsym(library, #name))

static struct hg_cuda driver;
static bool is_whole;

static void load(void) {
    void *library = hg_loaded_library("libcuda.so.1");
    is_whole = library && FIND(cuCtxPushCurrent_v2) && FIND(cuCtxPopCurrent_v2) &&
               FIND(cuThreadExchangeStreamCaptureMode) && FIND(cuPointerGetAttribute) &&
               FIND(cuMemHostRegister_v2) && FIND(cuMemcpyDtoHAsync_v2) && FIND(cuEventCreate) &&
               FIND(cuEventRecord) && FIND(cuEventQuery) && FIND(cuEventDestroy_v2) &&
               FIND(cuStreamWaitEvent);
}

const struct hg_cuda *hg_cuda(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_whole ? &driver : NULL;
}

bool hg_cuda_enter(void *context, int *mode) {
    if (!context || !hg_cuda() || driver.cuCtxPushCurrent_v2(context) != CU_OK)
        return false;
    *mode = CU_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(mode);
    return true;
}

void hg_cuda_leave(int mode) {
    void *context;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    driver.cuCtxPopCurrent_v2(&context);
}
