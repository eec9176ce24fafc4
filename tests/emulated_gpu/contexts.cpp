// Two devices, and what NVML says of them. EMULATED_GPU_CLIQUE puts them on a fabric.
#include "emulator.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace {

constexpr int MULTIPROCESSORS = 36, MOST_PUSHED = 16;

int devices[] = {0, 1}; // a context is its device's address
thread_local int *stack[MOST_PUSHED];
thread_local int top;

} // namespace

bool has_context() {
    return stack[top];
}

int cuInit(unsigned) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && !*visible ? NO_DEVICE : DRIVER_OK;
}

int cuGetErrorName(int status, const char **name) {
    static thread_local char text[32];
    snprintf(text, sizeof text, "emulated error %d", status);
    *name = text;
    return DRIVER_OK;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return ordinal == 0 || ordinal == 1 ? DRIVER_OK : NO_DEVICE;
}

int cuDeviceGetAttribute(int *value, int attribute, int) {
    *value = attribute == DRIVER_DEVICE_MULTIPROCESSORS
                 ? MULTIPROCESSORS
                 : attribute == DRIVER_DEVICE_HAS_FABRIC_HANDLES;
    return DRIVER_OK;
}

int cuDeviceGetPCIBusId(char *text, int length, int device) {
    snprintf(text, length, "0000:0%d:00.0", device);
    return DRIVER_OK;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &devices[device];
    return DRIVER_OK;
}

EXPORT int cuDevicePrimaryCtxRelease_v2(int) {
    return DRIVER_OK;
}

EXPORT int cuDevicePrimaryCtxGetState(int, unsigned *flags, int *active) {
    *flags = 0;
    *active = true;
    return DRIVER_OK;
}

int cuCtxGetCurrent(void **context) {
    *context = stack[top];
    return DRIVER_OK;
}

EXPORT int cuCtxSetCurrent(void *context) {
    stack[top] = static_cast<int *>(context);
    return DRIVER_OK;
}

int cuCtxGetDevice(int *device) {
    if (!has_context())
        return INVALID_CONTEXT;
    *device = *stack[top];
    return DRIVER_OK;
}

int cuCtxGetId(void *context, unsigned long long *id) {
    const int *device = context ? static_cast<int *>(context) : stack[top];
    if (!device)
        return INVALID_CONTEXT;
    *id = *device + 1;
    return DRIVER_OK;
}

int cuCtxPushCurrent_v2(void *context) {
    if (top + 1 == MOST_PUSHED)
        abort();
    top++;
    return cuCtxSetCurrent(context);
}

int cuCtxPopCurrent_v2(void **context) {
    if (top == 0)
        abort();
    *context = stack[top--];
    return DRIVER_OK;
}

int cuCtxEnablePeerAccess(void *peer, unsigned) {
    return has_context() && peer != stack[top] ? DRIVER_OK : INVALID_CONTEXT;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    static thread_local int current;
    std::swap(current, *mode);
    return DRIVER_OK;
}

struct FabricInfo {
    unsigned version;
    unsigned char cluster[16];
    int status;
    unsigned clique;
    unsigned char state;
    unsigned health;
};

EXPORT int nvmlInit_v2() {
    return 0;
}

EXPORT int nvmlShutdown() {
    return 0;
}

EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char *, void **gpu) {
    *gpu = devices;
    return 0;
}

EXPORT int nvmlDeviceGetGpuFabricInfoV(void *, FabricInfo *info) {
    const char *clique = getenv("EMULATED_GPU_CLIQUE");
    *info = {info->version, {clique != nullptr}, 0, clique ? unsigned(atoi(clique)) : 0, 3, 0};
    return 0;
}
