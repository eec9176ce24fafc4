// The steps that use the fake CUDA driver.
#include "fake_cuda.h"
#include "script.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define STREAM ((void *)number(step, "stream", 0))

static void *executable;

// The way in which CUDA's runtime finds the driver's functions.
static void *look_up(const char *name) {
    void *function = NULL, *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    __typeof__(cuGetProcAddress_v2) *get_address = dlsym(driver, "cuGetProcAddress_v2");
    if (!get_address || get_address(name, &function, 12000, 0, NULL) != 0)
        give_up("not in the driver", name);
    return function;
}
#define DRIVER(name) ((__typeof__(name) *)look_up(#name))

static void wait_for_file(void *step) {
    char nothing;
    await(word(step, "until", "never"), &nothing, 0);
}

static void do_nothing(void *step) {
    (void)step;
}

static const struct fake_kernel *kernel_named(const char *name, void (*run)(void *)) {
    static struct fake_kernel kernels[256];
    struct fake_kernel *kernel = kernels;
    while (kernel->name && (strcmp(kernel->name, name) != 0 || kernel->run != run))
        kernel++;
    if (!kernel->name)
        *kernel = (struct fake_kernel){strdup(name), run};
    return kernel;
}

// By the runtime's way to the driver, or with `linked` as a program that is linked to it.
static void launch(const char *step, const struct fake_kernel *kernel) {
    __typeof__(cuLaunchKernel) *function =
        number(step, "linked", 0) ? cuLaunchKernel : DRIVER(cuLaunchKernel);
    function(kernel, 1, 1, 1, 1, 1, 1, 0, STREAM, (void *[]){(void *)step}, NULL);
}

// One that runs until a file appears.
static void kernel(const char *step) {
    launch(step, kernel_named(word(step, "name", "stuck"), wait_for_file));
}

// `count` that end at once, with `names` different names in turn.
static void quick_kernels(const char *step) {
    for (long i = 0; i < number(step, "count", 1); i++) {
        char name[64];
        snprintf(name, sizeof name, "%s%ld", word(step, "name", "quick"),
                 i % number(step, "names", 1));
        launch(step, kernel_named(name, do_nothing));
    }
}

static void host_function(const char *step) {
    cuLaunchHostFunc(STREAM, wait_for_file, (void *)step);
}

static void record_event(const char *step) {
    static uint64_t event[2];
    cuEventRecord(event, STREAM);
}

// `pageable` names the end that is, if any.
static void copy(const char *step) {
    static char pageable[8 << 20];
    size_t size = number(step, "bytes", 8);
    bool is_target = strcmp(word(step, "pageable", ""), "target") == 0,
         is_source = strcmp(word(step, "pageable", ""), "source") == 0;
    void *target = is_target ? pageable : fake_cuda_allocate(size, 0),
         *source = is_source ? pageable : fake_cuda_allocate(size, 0);
    if (number(step, "synchronous", 0))
        cuMemcpy(target, source, size);
    else
        cuMemcpyAsync(target, source, size, STREAM);
}

static void destroy_stream(const char *step) {
    cuStreamDestroy_v2(STREAM);
}

static void synchronize(const char *step) {
    cuStreamSynchronize(STREAM);
}

static void begin_capture(const char *step) {
    cuStreamBeginCapture_v2(STREAM, 0);
}

static void end_capture(const char *step) {
    void *graph;
    cuStreamEndCapture(STREAM, &graph);
    DRIVER(cuGraphInstantiateWithFlags)(&executable, graph, 0);
}

static void replay(const char *step) {
    DRIVER(cuGraphLaunch)(executable, STREAM);
}

const struct verb gpu_verbs[] = {
    {"kernel", kernel},
    {"synchronize", synchronize},
    {"begin_capture", begin_capture},
    {"end_capture", end_capture},
    {"replay", replay},
    {"quick_kernels", quick_kernels},
    {"host_function", host_function},
    {"record_event", record_event},
    {"copy", copy},
    {"destroy_stream", destroy_stream},
    {0},
};
