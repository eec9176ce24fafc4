#include "memory.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DRIVER "libcuda.so.1"

void check_cuda(const char *name, int status) {
    if (status == 0)
        return;
    fprintf(stderr, "%s gave CUDA error %d\n", name, status);
    abort();
}

void *find_cuda(const char *name) {
    void *driver = dlopen(DRIVER, RTLD_NOW), *function = driver ? dlsym(driver, name) : NULL;
    if (!function) {
        fprintf(stderr, "cannot find %s in " DRIVER "\n", name);
        abort();
    }
    return function;
}

bool has_gpu(void) {
    void *context = NULL;
    return dlopen(DRIVER, RTLD_NOW | RTLD_NOLOAD) && CALL_CUDA(cuCtxGetCurrent, &context) == 0 &&
           context;
}

void write_buffer(void *buffer, const void *from, size_t size, void *stream) {
    if (has_gpu())
        CUDA(cuMemcpyHtoDAsync_v2, buffer, from, size, stream);
    else
        memcpy(buffer, from, size);
}

void read_buffer(void *to, const void *buffer, size_t size, void *stream) {
    if (!has_gpu()) {
        memcpy(to, buffer, size);
        return;
    }
    CUDA(cuMemcpyDtoHAsync_v2, to, buffer, size, stream);
    CUDA(cuStreamSynchronize, stream);
}

void fill_buffer(void *buffer, unsigned char value, size_t size, void *stream) {
    if (has_gpu())
        CUDA(cuMemsetD8Async, buffer, value, size, stream);
    else
        memset(buffer, value, size);
}
