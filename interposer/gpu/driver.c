#include "driver.h"

#include "core/loader.h"

#include <dlfcn.h>
#include <stdlib.h>

#define FIND(name) (driver->name = (__typeof__(driver->name))hg_real_dlsym(library, #name))

static bool fill(struct hg_driver *driver, void *library) {
    FIND(cuCtxGetId);
    FIND(cuDeviceGetPCIBusId);
    FIND(cuStreamGetCaptureInfo_v2);
    FIND(cuFuncGetName);
    FIND(cuKernelGetName);
    FIND(cuCtxFromGreenCtx);
    driver->follows_kernels = FIND(cuStreamQuery) && FIND(cuStreamSynchronize) &&
                              FIND(cuStreamGetCtx) && FIND(cuCtxGetStreamPriorityRange) &&
                              FIND(cuStreamCreateWithPriority) && FIND(cuMemAlloc_v2) &&
                              FIND(cuMemHostRegister_v2) && FIND(cuPointerGetAttributes) &&
                              FIND(cuMemcpyDtoHAsync_v2);
    return FIND(cuCtxGetCurrent) && FIND(cuCtxSetCurrent) && FIND(cuCtxGetDevice) &&
           FIND(cuCtxPushCurrent_v2) && FIND(cuCtxPopCurrent_v2) &&
           FIND(cuDevicePrimaryCtxGetState) && FIND(cuDevicePrimaryCtxRetain) &&
           FIND(cuDevicePrimaryCtxRelease_v2) && FIND(cuEventCreate) && FIND(cuEventRecord) &&
           FIND(cuEventQuery) && FIND(cuStreamIsCapturing) &&
           FIND(cuThreadExchangeStreamCaptureMode);
}

const struct hg_driver *hg_found_driver;

const struct hg_driver *hg_find_driver(void) {
    const struct hg_driver *known = NULL;
    void *library = dlopen(CU_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    struct hg_driver *driver = library ? calloc(1, sizeof *driver) : NULL;
    if (!driver || !fill(driver, library) || !HG_CLAIM(hg_found_driver, known, driver))
        free(driver);
    dlerror();
    return HG_LOAD(hg_found_driver);
}

void hg_relax_capture_mode(void) {
    static _Thread_local bool relaxed;
    int mode = CU_CAPTURE_MODE_RELAXED;
    if (!relaxed)
        relaxed = hg_driver()->cuThreadExchangeStreamCaptureMode(&mode) == CU_OK;
}
