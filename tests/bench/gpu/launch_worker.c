// Times real NCCL kernel launches on request: one line in, one line of microseconds out.
// A send to self on a one-rank communicator launches a kernel and waits for no peer.
// CUDA and NCCL are found at run time, so that this builds without them.
#include "system.h"

#include <nccl.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LAUNCHES = 100, // few enough for CUDA to queue them all
    ELEMENTS = 256,
    EVENT_WITHOUT_TIMING = 2,
    STREAM_NON_BLOCKING = 1,
};

#define LONGEST_HOLD_US (100 * HG_MS)

static void *driver, *nccl, *stream, *began, *ended, *marks[2 * LAUNCHES], *kernel;
static void *graphs[2];
static char *source, *target;
static ncclComm_t comm;
static bool held;
static bool spaced; // another kernel runs before each launch, as in a model

static void check(int failure, const char *what) {
    if (!failure)
        return;
    fprintf(stderr, "%s failed (%d)\n", what, failure);
    exit(1);
}

static void *find(void *library, const char *name) {
    void *function = library ? dlsym(library, name) : NULL;
    check(!function, name);
    return function;
}

// Every parameter that we pass travels in an integer register.
#define CALL(library, name, a, b, c, d, e, f, ...)                                                 \
    do {                                                                                           \
        static int (*function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);  \
        if (!function)                                                                             \
            function = (__typeof__(function))find(library, #name);                                 \
        check(function((uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d),             \
                       (uintptr_t)(e), (uintptr_t)(f)),                                            \
              #name);                                                                              \
    } while (0)
#define CUDA(...) CALL(driver, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define NCCL(...) CALL(nccl, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static void compute(void) {
    static int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                         unsigned, void *, void **, void **);
    if (!launch)
        launch = (__typeof__(launch))find(driver, "cuLaunchKernel");
    if (spaced)
        check(launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL), "cuLaunchKernel");
}

static void launch_once(void) {
    NCCL(ncclGroupStart);
    NCCL(ncclSend, source, ELEMENTS, ncclFloat32, 0, comm, stream);
    NCCL(ncclRecv, target, ELEMENTS, ncclFloat32, 0, comm, stream);
    NCCL(ncclGroupEnd);
}

static void launch_plainly(void) {
    for (int i = 0; i < LAUNCHES; i++) {
        compute();
        launch_once();
    }
}

// The CUDA calls that the recorder makes, and nothing else.
static void launch_between_events(void) {
    for (int i = 0, capturing; i < LAUNCHES; i++) {
        compute();
        CUDA(cuStreamIsCapturing, stream, &capturing);
        CUDA(cuEventRecord, marks[2 * i], stream);
        launch_once();
        CUDA(cuEventRecord, marks[2 * i + 1], stream);
    }
}

static void replay(void) {
    CUDA(cuGraphLaunch, graphs[spaced], stream);
}

static void hold_stream(void *unused) {
    (void)unused;
    uint64_t deadline_us = hg_clock_us(CLOCK_MONOTONIC) + LONGEST_HOLD_US;
    while (HG_LOAD(held) && hg_clock_us(CLOCK_MONOTONIC) < deadline_us)
        hg_sleep_us(100);
}

// The stream is held until all is queued, so that the GPU's time does not include the host's.
static void time_work(void (*work)(void)) {
    float gpu_ms;
    work(); // another process has had the GPU and the caches
    CUDA(cuStreamSynchronize, stream);
    HG_STORE(held, true);
    CUDA(cuLaunchHostFunc, stream, hold_stream, NULL);
    CUDA(cuEventRecord, began, stream);
    uint64_t began_us = hg_clock_us(CLOCK_MONOTONIC);
    work();
    uint64_t host_us = hg_clock_us(CLOCK_MONOTONIC) - began_us;
    CUDA(cuEventRecord, ended, stream);
    HG_STORE(held, false);
    CUDA(cuStreamSynchronize, stream);
    CUDA(cuEventElapsedTime, &gpu_ms, began, ended);
    printf("%f %f\n", (double)host_us / LAUNCHES, gpu_ms * 1000 / LAUNCHES);
}

static void make_comm(void) {
    ncclUniqueId id;
    NCCL(ncclGetUniqueId, &id);
    NCCL(ncclCommInitRankScalable, &comm, 1, 0, 1, &id, NULL);
}

// On a communicator of its own, since NCCL does more for eager calls on one that has a graph.
static void capture(void) {
    void *captured;
    make_comm();
    launch_once();
    CUDA(cuStreamBeginCapture_v2, stream, 0);
    launch_plainly();
    CUDA(cuStreamEndCapture, stream, &captured);
    CUDA(cuGraphInstantiateWithFlags, &graphs[spaced], captured, 0);
}

static void prepare(void) {
    void *context, *module;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    nccl = dlopen("libnccl.so.2", RTLD_NOW);
    CUDA(cuInit, 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, 0);
    CUDA(cuCtxSetCurrent, context);
    CUDA(cuStreamCreate, &stream, STREAM_NON_BLOCKING);
    CUDA(cuEventCreate, &began, 0);
    CUDA(cuEventCreate, &ended, 0);
    for (size_t i = 0; i < HG_COUNT(marks); i++)
        CUDA(cuEventCreate, &marks[i], EVENT_WITHOUT_TIMING);
    CUDA(cuMemAlloc_v2, &source, 2 * ELEMENTS * sizeof(float));
    target = source + ELEMENTS * sizeof(float);
    CUDA(cuModuleLoadData, &module, ".version 6.0\n.target sm_50\n.entry compute() { ret; }");
    CUDA(cuModuleGetFunction, &kernel, module, "compute");
    capture();
    spaced = true;
    capture();
    make_comm();
}

int main(void) {
    char request[32];
    setvbuf(stdout, NULL, _IOLBF, 0);
    prepare();
    puts("0");
    while (fgets(request, sizeof request, stdin)) {
        spaced = strstr(request, "spaced");
        time_work(strstr(request, "replay")   ? replay
                  : strstr(request, "events") ? launch_between_events
                                              : launch_plainly);
    }
    return 0;
}
