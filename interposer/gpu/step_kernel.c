#include "step_kernel.h"

#include "driver.h"

#define IMAGE(architecture, ...)                                                                   \
    static _Alignas(16) const unsigned char image_##architecture[] = {__VA_ARGS__};
#include "step_kernel_images.inc"
#undef IMAGE

static const struct image {
    int architecture; // ten times the major version, plus the minor
    const void *code;
} images[] = {
#define IMAGE(architecture, ...) {architecture, image_##architecture},
#include "step_kernel_images.inc"
#undef IMAGE
    {0},
};

// Machine code also runs on the later GPUs of its generation.
static const void *code_for_device(const struct hg_driver *driver) {
    int device = hg_gpu_current_device(), major, minor;
    if (driver->cuDeviceGetAttribute(&major, CU_CAPABILITY_MAJOR, device) != CU_OK ||
        driver->cuDeviceGetAttribute(&minor, CU_CAPABILITY_MINOR, device) != CU_OK)
        return NULL;
    const void *code = NULL;
    for (const struct image *image = images; image->code; image++)
        if (image->architecture / 10 == major && image->architecture % 10 <= minor)
            code = image->code;
    return code;
}

// A job that loads all its code at the start may do so because it has a kernel that never ends.
static bool loads_lazily(const struct hg_driver *driver) {
    int mode = 0;
    return driver->cuModuleGetLoadingMode(&mode) == CU_OK && mode == CU_LAZY_LOADING;
}

void hg_step_kernel_load(struct hg_gpu *gpu) {
    const struct hg_driver *driver = hg_driver();
    const void *code =
        driver->runs_kernels && loads_lazily(driver) ? code_for_device(driver) : NULL;
    void *module, *kernel;
    if (code && driver->cuModuleLoadData(&module, code) == CU_OK &&
        driver->cuModuleGetFunction(&kernel, module, "hangar_write_step") == CU_OK)
        HG_STORE(gpu->step_kernel, kernel);
}

bool hg_step_kernel_launch(const struct hg_gpu *gpu, void *stream, uint64_t address,
                           uint32_t value) {
    const struct hg_driver *driver = hg_driver();
    void *kernel = HG_LOAD(gpu->step_kernel), *context = NULL, *arguments[] = {&address, &value};
    // A launch into another context's stream would fail, and could spoil the job's capture.
    return kernel && driver->cuStreamGetCtx(stream, &context) == CU_OK && context == gpu->context &&
           driver->cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL) == CU_OK;
}
