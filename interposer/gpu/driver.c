#include "driver.h"

#include "dlsym_hook.h"
#include "system.h"

#include <dlfcn.h>
#include <stdlib.h>

#define FIND(name) (driver->name = (__typeof__(driver->name))hg_real_dlsym(library, #name))

static bool fill(struct hg_driver *driver, void *library) {
    FIND(cuCtxGetId);
    FIND(cuStreamGetCaptureInfo_v2);
    FIND(cuStreamWriteValue32_v2);
    return FIND(cuCtxGetCurrent) && FIND(cuCtxSetCurrent) && FIND(cuCtxGetDevice) &&
           FIND(cuCtxPushCurrent_v2) && FIND(cuCtxPopCurrent_v2) &&
           FIND(cuDevicePrimaryCtxGetState) && FIND(cuDevicePrimaryCtxRetain) &&
           FIND(cuDevicePrimaryCtxRelease_v2) && FIND(cuEventCreate) && FIND(cuEventRecord) &&
           FIND(cuEventQuery) && FIND(cuStreamIsCapturing) &&
           FIND(cuThreadExchangeStreamCaptureMode) && FIND(cuMemHostRegister_v2) &&
           FIND(cuMemHostGetDevicePointer_v2);
}

const struct hg_driver *hg_driver(void) {
    static const struct hg_driver *loaded;
    const struct hg_driver *known = HG_LOAD(loaded);
    if (known)
        return known;
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    struct hg_driver *driver = library ? calloc(1, sizeof *driver) : NULL;
    if (!driver || !fill(driver, library) || !HG_CLAIM(loaded, known, driver))
        free(driver);
    dlerror();
    return HG_LOAD(loaded);
}
