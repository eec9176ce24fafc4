// Launch callbacks prove only submission, and activity records withhold an unfinished kernel. So
// each launch is followed by an event, and the first event that has not fired names the kernel.
// This log is apart from stream_log.h, since it serves where that has nothing: in a process that
// loaded only the plugin, or under a driver that gives no names.
#include "cupti.h"

#include "core/loader.h"
#include "core/recorder.h"
#include "driver.h"
#include "fields.h"
#include "search.h"

#include <dlfcn.h>
#include <json-c/json.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    DOMAIN_DRIVER_API = 1,
    CUPTI_HAS_SUBSCRIBER = 39,
    MAX_THREADS = 256,
    MAX_STREAMS = 64,
    KEPT_LAUNCHES = 2048, // more than a stream can queue
    NAME_SIZE = 200,
};

// The start of CUpti_CallbackData.
struct callback {
    int is_exit;
    const char *function;
    const void *parameters;
    const int *status;
    const char *kernel;
    void *context;
};

struct call {
    uint32_t thread;
    const char *function; // NULL between calls
    uint64_t since_us;
};

struct launch {
    void *event;
    uint64_t time_us;
    char kernel[NAME_SIZE];
};

struct stream {
    void *handle, *context;
    struct launch *launches;
    uint64_t count;
    struct launch unfinished; // time 0 if there is none
};

static bool subscribed;
static struct call calls[MAX_THREADS];
static uint32_t call_count;
static struct stream streams[MAX_STREAMS];
static pthread_mutex_t streams_lock = PTHREAD_MUTEX_INITIALIZER; // never held across a CUDA call
static char *(*demangle)(const char *name, char *buffer, size_t *length, int *status);

static _Thread_local struct {
    struct call *call;
    int depth;
    bool ignored;
} this_thread;

void hg_cupti_ignore_thread(void) {
    this_thread.ignored = true;
}

// False if the call launches nothing.
static bool launch_stream(const struct callback *data, void **stream) {
    const char *name = data->function;
    const void *const *parameters = data->parameters;
    if (hg_starts_with(name, "cuLaunchKernelEx"))
        *stream = ((const struct hg_launch_config *)parameters[0])->stream;
    else if (hg_starts_with(name, "cuLaunchKernel") ||
             (hg_starts_with(name, "cuLaunchCooperativeKernel") && !strstr(name, "MultiDevice")))
        // After the function, its parameters begin as a configuration does.
        *stream = ((const struct hg_launch_config *)&parameters[1])->stream;
    else
        return false;
    if (!*stream && hg_ends_with(name, "_ptsz"))
        *stream = CU_STREAM_PER_THREAD;
    return true;
}

static struct launch *next_launch(void *context, void *handle, const char *kernel,
                                  uint64_t now_us) {
    pthread_mutex_lock(&streams_lock);
    struct stream *stream = streams;
    while (stream < streams + MAX_STREAMS && stream->launches &&
           (stream->handle != handle || stream->context != context))
        stream++;
    if (stream < streams + MAX_STREAMS && !stream->launches)
        *stream = (struct stream){handle, context, calloc(KEPT_LAUNCHES, sizeof(struct launch))};
    struct launch *launch = NULL;
    if (stream < streams + MAX_STREAMS && stream->launches) {
        launch = &stream->launches[stream->count++ % KEPT_LAUNCHES];
        launch->time_us = now_us;
        HG_SET_TEXT(launch->kernel, kernel);
    }
    pthread_mutex_unlock(&streams_lock);
    return launch;
}

static void follow_launch(const struct hg_ring *ring, const struct callback *data) {
    const struct hg_driver *driver = hg_driver();
    void *stream;
    int capturing = 0;
    if (!driver || *data->status != CU_OK || !launch_stream(data, &stream) ||
        driver->cuStreamIsCapturing(stream, &capturing) != CU_OK || capturing)
        return;
    struct launch *launch = next_launch(data->context, stream, data->kernel, hg_ring_now(ring));
    void *event = launch ? launch->event : NULL;
    if (launch && !event && driver->cuEventCreate(&event, CU_EVENT_WITHOUT_TIMING) == CU_OK)
        HG_STORE(launch->event, event);
    if (event)
        driver->cuEventRecord(event, stream);
}

static void note_call(const struct hg_ring *ring, const char *function) {
    if (!this_thread.call && HG_LOAD(call_count) < MAX_THREADS) {
        this_thread.call = &calls[(HG_ADD(call_count, 1) - 1) % MAX_THREADS];
        this_thread.call->thread = hg_thread_id();
    }
    if (!this_thread.call)
        return;
    if (function)
        HG_STORE(this_thread.call->since_us, hg_ring_now(ring));
    HG_STORE(this_thread.call->function, function);
}

static void on_call(void *unused, int domain, uint32_t id, const struct callback *data) {
    (void)unused, (void)id;
    const struct hg_ring *ring = hg_recording();
    if (!ring || domain != DOMAIN_DRIVER_API || this_thread.ignored)
        return;
    if (!data->is_exit) {
        if (this_thread.depth++ == 0)
            note_call(ring, data->function);
        return;
    }
    this_thread.ignored = true;
    follow_launch(ring, data);
    this_thread.ignored = false;
    if (this_thread.depth > 0 && --this_thread.depth == 0)
        note_call(ring, NULL);
}

// The job's own copy first: two CUPTIs in one process do not see each other's subscribers.
static void *open_cupti(void) {
    static const char *const names[] = {"libcupti.so.13", "libcupti.so.12", "libcupti.so"};
    void *library = NULL;
    for (size_t i = 0; !library && i < 2 * HG_COUNT(names); i++)
        library =
            dlopen(names[i % HG_COUNT(names)], RTLD_LAZY | (i < HG_COUNT(names) ? RTLD_NOLOAD : 0));
    return library;
}

void hg_cupti_start(void) {
    void *library = open_cupti(), *subscriber;
    int (*subscribe)(void **, __typeof__(on_call) *, void *) =
        library ? hg_real_dlsym(library, "cuptiSubscribe") : NULL;
    int (*enable)(uint32_t, void *, int) =
        library ? hg_real_dlsym(library, "cuptiEnableDomain") : NULL;
    if (!subscribe || !enable) {
        hg_warn(
            "libcupti.so was not found, so kernels will not be named. Add it to LD_LIBRARY_PATH.");
        return;
    }
    void *cxx = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    demangle = cxx ? hg_real_dlsym(cxx, "__cxa_demangle") : NULL;
    int status = subscribe(&subscriber, on_call, NULL);
    if (status == 0)
        status = enable(1, subscriber, DOMAIN_DRIVER_API);
    HG_STORE(subscribed, status == 0);
    if (status == CUPTI_HAS_SUBSCRIBER)
        hg_warn("another tool has subscribed to CUPTI, so kernels will not be named.");
    else if (status != 0)
        hg_warn("CUPTI gave error %d, so kernels will not be named.", status);
}

static bool has_finished(const struct hg_driver *driver, const struct launch *launch) {
    void *event = HG_LOAD(launch->event);
    return event && driver->cuEventQuery(event) != CU_NOT_READY;
}

static void find_unfinished(const struct hg_driver *driver, struct stream *stream) {
    pthread_mutex_lock(&streams_lock);
    uint64_t end = stream->count, low = end - HG_MIN(end, KEPT_LAUNCHES);
    pthread_mutex_unlock(&streams_lock);
    if (end)
        driver->cuCtxSetCurrent(stream->context);
    low += HG_LOWER_BOUND(i, end - low,
                          has_finished(driver, &stream->launches[(low + i) % KEPT_LAUNCHES]));
    pthread_mutex_lock(&streams_lock);
    stream->unfinished = low < end ? stream->launches[low % KEPT_LAUNCHES] : (struct launch){0};
    pthread_mutex_unlock(&streams_lock);
}

void hg_cupti_poll(const struct hg_ring *ring) {
    bool advancing =
        hg_elapsed(HG_LOAD(ring->header->process.progress_us), hg_ring_now(ring)) < 100 * HG_MS;
    if (!HG_LOAD(subscribed) || (advancing && !HG_LOAD(ring->header->op_cursor.in_flight)))
        return;
    for (struct stream *stream = streams; stream < streams + MAX_STREAMS; stream++)
        find_unfinished(hg_driver(), stream);
}

static struct json_object *kernel_to_json(const struct stream *stream, uint64_t now_us) {
    int status;
    const char *name = stream->unfinished.kernel;
    char *readable = demangle ? demangle(name, NULL, NULL, &status) : NULL;
    struct json_object *json = json_object_new_object();
    json_object_object_add(json, "name", json_object_new_string(readable ? readable : name));
    json_object_object_add(json, "stream", hg_hex_to_json((uintptr_t)stream->handle));
    json_object_object_add(json, "age_us",
                           json_object_new_uint64(hg_elapsed(stream->unfinished.time_us, now_us)));
    free(readable);
    return json;
}

void hg_cupti_report(struct json_object *inspection) {
    const struct hg_ring *ring = hg_recording();
    if (!ring || !HG_LOAD(subscribed))
        return;
    uint64_t now_us = hg_ring_now(ring);
    struct json_object *blocked = json_object_new_array(), *kernels = json_object_new_array();
    for (uint32_t i = 0; i < HG_MIN(HG_LOAD(call_count), MAX_THREADS); i++) {
        const char *function = HG_LOAD(calls[i].function);
        if (!function)
            continue;
        struct json_object *call = json_object_new_object();
        json_object_object_add(call, "tid", json_object_new_uint64(calls[i].thread));
        json_object_object_add(call, "function", json_object_new_string(function));
        json_object_object_add(
            call, "age_us", json_object_new_uint64(hg_elapsed(HG_LOAD(calls[i].since_us), now_us)));
        json_object_array_add(blocked, call);
    }
    // A launching thread holds the lock for a moment, unless it was stopped there.
    bool locked = false;
    for (int tries = 0; tries < 10 && !(locked = pthread_mutex_trylock(&streams_lock) == 0);
         tries++)
        hg_sleep_us(HG_MS);
    for (struct stream *stream = streams; locked && stream < streams + MAX_STREAMS; stream++)
        if (stream->unfinished.time_us)
            json_object_array_add(kernels, kernel_to_json(stream, now_us));
    if (locked)
        pthread_mutex_unlock(&streams_lock);
    json_object_object_add(inspection, "cuda_calls", blocked);
    json_object_object_add(inspection, "kernels", kernels);
}
