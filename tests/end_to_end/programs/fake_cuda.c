// A libcuda.so.1 with one device, whose streams are threads that run host functions in order.
// A stream's handle is any small number. One that is 16 higher has joined that stream's capture.
#include "fake_cuda.h"

#include "driver_stubs.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    OK = 0,
    INVALID_VALUE = 1,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    NOT_WHILE_CAPTURING = 900,
    STREAMS = 16,
    MAX_TASKS = 4096,
    QUEUE_DEPTH = 1024,
    MAX_ALLOCATIONS = 256,
};

// Calls a function, or else copies.
struct task {
    void (*function)(void *);
    void *target;
    const void *source;
    size_t size;
};

struct allocation {
    char *start;
    size_t size;
    int device;
};

struct graph {
    struct task tasks[MAX_TASKS];
    size_t count;
};

struct stream {
    struct task tasks[MAX_TASKS];
    size_t queued, done;
    struct graph *capture;
    bool has_thread, is_destroyed;
};

struct event {
    struct stream *stream;
    size_t place;
};

static struct stream streams[STREAMS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct allocation allocations[MAX_ALLOCATIONS];
static int allocations_made, blocked_launches;

static struct stream *stream_of(const void *handle) {
    return &streams[(uintptr_t)handle % STREAMS];
}

// As on a GPU, a copy races with the kernels.
__attribute__((no_sanitize("thread"))) static void copy(const struct task *task) {
    for (size_t i = 0; i < task->size; i++)
        ((volatile char *)task->target)[i] = ((const char *)task->source)[i];
}

static void *run_stream(void *argument) {
    struct stream *stream = argument;
    pthread_mutex_lock(&lock);
    for (;;) {
        while (stream->done == stream->queued)
            pthread_cond_wait(&changed, &lock);
        struct task task = stream->tasks[stream->done % MAX_TASKS];
        pthread_mutex_unlock(&lock);
        if (task.function)
            task.function(task.target);
        else
            copy(&task);
        pthread_mutex_lock(&lock);
        stream->done++;
        pthread_cond_broadcast(&changed);
    }
    return NULL;
}

// As in the real driver, a launch on a full queue holds up all but the queries of events.
static void wait_for_blocked_launches(void) {
    while (blocked_launches)
        pthread_cond_wait(&changed, &lock);
}

static int enqueue(struct stream *stream, struct task task) {
    pthread_t thread;
    pthread_mutex_lock(&lock);
    if (!stream->has_thread && pthread_create(&thread, NULL, run_stream, stream) != 0)
        abort();
    stream->has_thread = true;
    wait_for_blocked_launches();
    for (blocked_launches++; stream->queued - stream->done == QUEUE_DEPTH;)
        pthread_cond_wait(&changed, &lock);
    blocked_launches--;
    if (stream->capture)
        stream->capture->tasks[stream->capture->count++] = task;
    else
        stream->tasks[stream->queued++ % MAX_TASKS] = task;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return OK;
}

int cuLaunchHostFunc(void *stream, void (*function)(void *), void *argument) {
    return enqueue(stream_of(stream), (struct task){function, argument});
}

int cuLaunchKernel(const struct fake_kernel *kernel, unsigned grid_x, unsigned grid_y,
                   unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                   unsigned shared_bytes, void *stream, void **arguments, void **extra) {
    if (grid_x * grid_y * grid_z * block_x * block_y * block_z != 1 || shared_bytes)
        abort();
    return enqueue(stream_of(stream), (struct task){kernel->run, extra ? extra[1] : *arguments});
}

int cuStreamDestroy_v2(void *stream) {
    pthread_mutex_lock(&lock);
    stream_of(stream)->is_destroyed |= (uintptr_t)stream < STREAMS;
    pthread_mutex_unlock(&lock);
    return OK;
}

void *fake_cuda_allocate(size_t size, int device) {
    pthread_mutex_lock(&lock);
    char *start = calloc(1, size);
    if (!start || allocations_made == MAX_ALLOCATIONS)
        abort();
    allocations[allocations_made++] = (struct allocation){start, size, device};
    pthread_mutex_unlock(&lock);
    return start;
}

int cuStreamSynchronize(void *stream) {
    pthread_mutex_lock(&lock);
    if (stream_of(stream)->capture)
        abort();
    while (stream_of(stream)->done < stream_of(stream)->queued)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return OK;
}

int cuStreamBeginCapture_v2(void *stream, int mode) {
    (void)mode;
    pthread_mutex_lock(&lock);
    stream_of(stream)->capture = calloc(1, sizeof(struct graph));
    pthread_mutex_unlock(&lock);
    return OK;
}

int cuStreamEndCapture(void *stream, void **graph) {
    pthread_mutex_lock(&lock);
    *graph = stream_of(stream)->capture;
    stream_of(stream)->capture = NULL;
    pthread_mutex_unlock(&lock);
    return OK;
}

int cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags) {
    (void)flags;
    *executable = malloc(sizeof(struct graph));
    if (!*executable)
        abort();
    memcpy(*executable, graph, sizeof(struct graph));
    return OK;
}

int cuGraphLaunch(void *executable, void *stream) {
    const struct graph *graph = executable;
    for (size_t i = 0; i < graph->count; i++)
        enqueue(stream_of(stream), graph->tasks[i]);
    return OK;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags,
                        void *status) {
    (void)version, (void)flags, (void)status;
    *function = strcmp(name, "cuGraphLaunch") == 0    ? (void *)cuGraphLaunch
                : strcmp(name, "cuLaunchKernel") == 0 ? (void *)cuLaunchKernel
                : strcmp(name, "cuGraphInstantiateWithFlags") == 0
                    ? (void *)cuGraphInstantiateWithFlags
                    : NULL;
    return *function ? OK : NOT_FOUND;
}

// The rest is looked up by the recorder alone.
CONTEXT_FUNCTIONS

DRIVER(cuEventCreate, void **event, unsigned flags) {
    (void)flags;
    *event = calloc(1, sizeof(struct event));
    return OK;
}

int cuEventRecord(void *event, void *handle) {
    struct stream *stream = stream_of(handle);
    pthread_mutex_lock(&lock);
    *(struct event *)event = (struct event){stream, stream->queued};
    pthread_mutex_unlock(&lock);
    return stream->capture ? NOT_WHILE_CAPTURING : OK;
}

DRIVER(cuEventQuery, const struct event *event) {
    pthread_mutex_lock(&lock);
    bool reached = !event->stream || event->stream->done >= event->place;
    pthread_mutex_unlock(&lock);
    return reached ? OK : NOT_READY;
}

DRIVER(cuStreamIsCapturing, void *stream, int *status) {
    pthread_mutex_lock(&lock);
    *status = stream_of(stream)->capture != NULL;
    pthread_mutex_unlock(&lock);
    return OK;
}

DRIVER(cuStreamGetCaptureInfo_v2, void *stream, int *status, uint64_t *id, void **graph) {
    *graph = stream_of(stream)->capture;
    *id = (uintptr_t)*graph;
    return cuStreamIsCapturing(stream, status);
}

// The real driver would spoil the capture, or use freed memory.
DRIVER(cuStreamQuery, void *handle) {
    const struct stream *stream = stream_of(handle);
    pthread_mutex_lock(&lock);
    wait_for_blocked_launches();
    if (stream->capture || stream->is_destroyed)
        abort();
    bool is_idle = stream->done == stream->queued;
    pthread_mutex_unlock(&lock);
    return is_idle ? OK : NOT_READY;
}

DRIVER(cuStreamGetCtx, void *stream, uintptr_t *context) {
    (void)stream;
    *context = THE_CONTEXT;
    return OK;
}

DOES_NOTHING(cuCtxGetStreamPriorityRange)

// FAKE_READ_STREAM puts the recorder's copies behind the job's work.
DRIVER(cuStreamCreateWithPriority, uintptr_t *stream) {
    const char *chosen = getenv("FAKE_READ_STREAM");
    *stream = chosen ? strtoul(chosen, NULL, 10) : STREAMS - 1;
    return OK;
}

DRIVER(cuMemAlloc_v2, void **address, size_t size) {
    *address = fake_cuda_allocate(size, 0);
    return OK;
}

DRIVER(cuFuncGetName, const char **name, const struct fake_kernel *kernel) {
    *name = kernel->name;
    return getenv("FAKE_NO_NAMES") ? INVALID_HANDLE : OK;
}

static struct allocation allocation_at(const char *address) {
    struct allocation found = {0};
    pthread_mutex_lock(&lock);
    for (int i = 0; i < allocations_made; i++)
        if ((uintptr_t)address - (uintptr_t)allocations[i].start < allocations[i].size)
            found = allocations[i];
    pthread_mutex_unlock(&lock);
    return found;
}

DRIVER(cuPointerGetAttributes, unsigned count, const int *which, void **values,
       const char *address) {
    enum {
        TYPE = 2,
        DEVICE = 9,
        START = 11,
        SIZE = 12,
    };
    struct allocation found = allocation_at(address);
    for (unsigned i = 0; i < count; i++) {
        switch (which[i]) {
        case TYPE: *(unsigned *)values[i] = found.start ? 2 : 0; break;
        case DEVICE: *(int *)values[i] = found.device; break;
        case START: *(char **)values[i] = found.start; break;
        case SIZE: *(size_t *)values[i] = found.size; break;
        default: return INVALID_VALUE;
        }
    }
    return OK;
}

// A bad address would be the job's error, and another device's might never answer.
DRIVER(cuMemcpyDtoHAsync_v2, void *target, const char *source, size_t size, void *stream) {
    struct allocation found = allocation_at(source);
    if (!found.start || found.device || size > (size_t)(found.start + found.size - source))
        abort();
    return enqueue(stream_of(stream), (struct task){NULL, target, source, size});
}

// One that `blocks` holds up other calls, as a launch on a full queue does.
static int copy_on(struct stream *stream, struct task task, bool blocks) {
    enqueue(stream, task);
    pthread_mutex_lock(&lock);
    for (blocked_launches++; blocks && !stream->capture && stream->done < stream->queued;)
        pthread_cond_wait(&changed, &lock);
    blocked_launches--;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return OK;
}

int cuMemcpy(void *target, const void *source, size_t size) {
    bool blocks = !allocation_at(target).start || !allocation_at(source).start;
    return copy_on(stream_of(NULL), (struct task){NULL, target, source, size}, blocks);
}

int cuMemcpyAsync(void *target, const void *source, size_t size, void *handle) {
    bool blocks = !allocation_at(target).start || (!allocation_at(source).start && size > 2 << 20);
    return copy_on(stream_of(handle), (struct task){NULL, target, source, size}, blocks);
}

DRIVER(cuDeviceGetPCIBusId, char *text, int size, int device) {
    const char *bus_id = getenv("FAKE_BUS_ID");
    if (!bus_id || device)
        return NOT_FOUND;
    snprintf(text, (size_t)size, "%s", bus_id);
    return OK;
}
