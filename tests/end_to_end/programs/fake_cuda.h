// What the tests call in the fake driver, beside what the recorder does.
#pragma once

#include <stddef.h>

#pragma GCC visibility push(default)

// It is run with its first argument, or with the buffer in `extra`, which must outlast it.
struct fake_kernel {
    const char *name;
    void (*run)(void *);
};

int cuLaunchKernel(const struct fake_kernel *kernel, unsigned grid_x, unsigned grid_y,
                   unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                   unsigned shared_bytes, void *stream, void **arguments, void **extra);
int cuEventRecord(void *event, void *handle);
int cuMemcpy(void *target, const void *source, size_t size);
int cuMemcpyAsync(void *target, const void *source, size_t size, void *handle);
int cuStreamDestroy_v2(void *stream);

// Runs `function` on the stream's thread once all before it has run, or adds it to a capture.
int cuLaunchHostFunc(void *stream, void (*function)(void *), void *argument);
int cuStreamSynchronize(void *stream);
int cuStreamBeginCapture_v2(void *stream, int mode);
int cuStreamEndCapture(void *stream, void **graph);
int cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags);
int cuGraphLaunch(void *executable, void *stream);
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags,
                        void *status);

// Zeros, as if on that device.
void *fake_cuda_allocate(size_t size, int device);

#pragma GCC visibility pop
