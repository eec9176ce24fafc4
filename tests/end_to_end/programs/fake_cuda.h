// What the tests call in the fake driver, beside what the recorder does.
#pragma once

#pragma GCC visibility push(default)

// Runs `function` on the stream's thread once all before it has run, or adds it to a capture.
int cuLaunchHostFunc(void *stream, void (*function)(void *), void *argument);
int cuStreamSynchronize(void *stream);
int cuStreamBeginCapture_v2(void *stream, int mode);
int cuStreamEndCapture(void *stream, void **graph);
int cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags);
int cuGraphLaunch(void *executable, void *stream);
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags,
                        void *status);

int fake_cuda_kernels_launched(void);

#pragma GCC visibility pop
