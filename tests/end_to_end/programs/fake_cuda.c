// A libcuda.so.1 with one device, whose streams are threads that run host functions in order.
// A stream's handle is any small number.
#include "fake_cuda.h"

#include "driver_stubs.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    OK = 0,
    NOT_FOUND = 500,
    NOT_READY = 600,
    NOT_WHILE_CAPTURING = 900,
    STREAMS = 16,
    MAX_TASKS = 4096,
};

// Calls a function, or else writes a word.
struct task {
    void (*function)(void *);
    void *target;
    uint32_t value;
};

struct graph {
    struct task tasks[MAX_TASKS];
    size_t count;
};

struct stream {
    struct task tasks[MAX_TASKS];
    size_t queued, done;
    struct graph *capture;
    bool has_thread;
};

struct event {
    struct stream *stream;
    size_t place;
};

static struct stream streams[STREAMS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static struct stream *stream_of(const void *handle) {
    return &streams[(uintptr_t)handle % STREAMS];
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
            __atomic_store_n((uint32_t *)task.target, task.value, __ATOMIC_RELEASE);
        pthread_mutex_lock(&lock);
        stream->done++;
        pthread_cond_broadcast(&changed);
    }
    return NULL;
}

static int enqueue(struct stream *stream, struct task task) {
    pthread_t thread;
    pthread_mutex_lock(&lock);
    if (!stream->has_thread && pthread_create(&thread, NULL, run_stream, stream) != 0)
        abort();
    stream->has_thread = true;
    while (stream->queued - stream->done == MAX_TASKS)
        pthread_cond_wait(&changed, &lock);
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

int cuStreamSynchronize(void *stream) {
    pthread_mutex_lock(&lock);
    while (stream_of(stream)->done < stream_of(stream)->queued)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return OK;
}

int cuStreamBeginCapture_v2(void *stream, int mode) {
    (void)mode;
    stream_of(stream)->capture = calloc(1, sizeof(struct graph));
    return OK;
}

int cuStreamEndCapture(void *stream, void **graph) {
    *graph = stream_of(stream)->capture;
    stream_of(stream)->capture = NULL;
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
    *function = strcmp(name, "cuGraphLaunch") == 0 ? (void *)cuGraphLaunch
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

DRIVER(cuEventRecord, struct event *event, void *handle) {
    struct stream *stream = stream_of(handle);
    pthread_mutex_lock(&lock);
    *event = (struct event){stream, stream->queued};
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
    *status = stream_of(stream)->capture != NULL;
    return OK;
}

DRIVER(cuStreamGetCaptureInfo_v2, void *stream, int *status, uint64_t *id, void **graph) {
    *graph = stream_of(stream)->capture;
    *id = (uintptr_t)*graph;
    return cuStreamIsCapturing(stream, status);
}

DRIVER(cuMemHostGetDevicePointer_v2, uint64_t *address, void *memory) {
    *address = (uintptr_t)memory;
    return OK;
}

DRIVER(cuStreamWriteValue32_v2, void *stream, uint64_t address, uint32_t value) {
    return enqueue(stream_of(stream), (struct task){NULL, (void *)(uintptr_t)address, value});
}
