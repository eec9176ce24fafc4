#include "marks.h"

#include "driver.h"
#include "graphs.h"
#include "hot_path.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

enum {
    MAX_GPUS = 128,
    MAX_MARKS = 8192, // several times what CUDA lets a process queue
    EVENT_BYTES = 192,
};

static struct hg_gpu gpus[MAX_GPUS], unfollowed_gpu;
static pthread_mutex_t gpus_lock = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(HG_CACHE_LINE) struct hg_mark marks[MAX_MARKS];
static uint32_t marks_made;
static struct hg_mark *ended; // newest first
static bool stopped;

// A reset device's new context can have the old one's address, but none of its events.
static struct hg_gpu *gpu_for_context(const struct hg_driver *driver, void *context,
                                      bool may_wait) {
    unsigned long long id = 0;
    if (driver->cuCtxGetId)
        driver->cuCtxGetId(context, &id);
    pthread_mutex_lock(&gpus_lock);
    struct hg_gpu *gpu = gpus;
    while (gpu < gpus + MAX_GPUS && gpu->context && (gpu->context != context || gpu->id != id))
        gpu++;
    bool is_new = gpu < gpus + MAX_GPUS && !gpu->context;
    if (is_new)
        *gpu = (struct hg_gpu){.context = context, .id = id};
    pthread_mutex_unlock(&gpus_lock);
    if (is_new)
        hg_graphs_prepare(gpu, may_wait);
    return gpu < gpus + MAX_GPUS ? gpu : &unfollowed_gpu;
}

int hg_gpu_current_device(void) {
    const struct hg_driver *driver = hg_driver();
    int device;
    return driver && driver->cuCtxGetDevice(&device) == CU_OK ? device : -1;
}

static struct hg_gpu *current_gpu(bool may_wait) {
    const struct hg_driver *driver = hg_driver();
    void *context = NULL;
    if (driver)
        driver->cuCtxGetCurrent(&context);
    return context ? gpu_for_context(driver, context, may_wait) : NULL;
}

void hg_gpu_prepare_current(void) {
    int saved = errno;
    current_gpu(true);
    errno = saved;
}

struct hg_gpu *hg_gpu_for_device(int device) {
    const struct hg_driver *driver = hg_driver();
    if (!driver) // a library that drives another maker's GPU still returns before its work is done
        return dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD) ? &unfollowed_gpu : NULL;
    if (hg_gpu_current_device() == device)
        return current_gpu(false);
    void *context = NULL;
    unsigned flags;
    int active = 0;
    if (driver->cuDevicePrimaryCtxGetState(device, &flags, &active) != CU_OK || !active ||
        driver->cuDevicePrimaryCtxRetain(&context, device) != CU_OK)
        return NULL;
    driver->cuDevicePrimaryCtxRelease_v2(device);
    return gpu_for_context(driver, context, false);
}

bool hg_gpu_enter(const struct hg_gpu *gpu, const void *stream) {
    if (!hg_is_default_stream(stream))
        return false;
    const struct hg_driver *driver = hg_driver();
    void *current = NULL;
    driver->cuCtxGetCurrent(&current);
    return current != gpu->context && driver->cuCtxPushCurrent_v2(gpu->context) == CU_OK;
}

void hg_gpu_leave(bool entered) {
    void *context;
    if (entered)
        hg_driver()->cuCtxPopCurrent_v2(&context);
}

HG_APART static struct hg_mark *make_mark(struct hg_gpu *gpu) {
    if (HG_LOAD(marks_made) >= MAX_MARKS)
        return NULL;
    uint32_t number = HG_ADD(marks_made, 1);
    if (number > MAX_MARKS)
        return NULL;
    const struct hg_driver *driver = hg_driver();
    struct hg_mark *mark = &marks[number - 1];
    bool entered = hg_gpu_enter(gpu, NULL);
    bool made = driver->cuEventCreate(&mark->before, CU_EVENT_WITHOUT_TIMING) == CU_OK &&
                driver->cuEventCreate(&mark->after, CU_EVENT_WITHOUT_TIMING) == CU_OK;
    hg_gpu_leave(entered);
    mark->gpu = gpu;
    return made ? mark : NULL;
}

static uint64_t with_top(uint64_t stack, uint32_t number) {
    return ((stack >> 32) + 1) << 32 | number;
}

static struct hg_mark *take_mark(struct hg_gpu *gpu) {
    uint64_t stack = HG_LOAD(gpu->free_marks);
    while ((uint32_t)stack) {
        struct hg_mark *mark = &marks[(uint32_t)stack - 1];
        uint32_t next = HG_LOAD(mark->next_free);
        if (!HG_CLAIM(gpu->free_marks, stack, with_top(stack, next)))
            continue;
        if (next)
            hg_prefetch(&marks[next - 1], sizeof *mark);
        return mark;
    }
    return make_mark(gpu);
}

void hg_mark_cancel(struct hg_mark *mark) {
    if (!mark)
        return;
    uint64_t stack = HG_LOAD(mark->gpu->free_marks);
    do
        HG_STORE(mark->next_free, (uint32_t)stack);
    while (!HG_CLAIM(mark->gpu->free_marks, stack, with_top(stack, (uint32_t)(mark - marks) + 1)));
}

static bool place(struct hg_mark *mark, void *event) {
    bool entered = hg_gpu_enter(mark->gpu, mark->stream);
    bool placed = hg_driver()->cuEventRecord(event, mark->stream) == CU_OK;
    hg_gpu_leave(entered);
    if (!placed)
        hg_mark_cancel(mark);
    return placed;
}

HG_HOT struct hg_mark *hg_mark_begin(struct hg_gpu *gpu, void *stream, uint32_t thread) {
    struct hg_mark *mark = gpu && gpu->context && !HG_LOAD(stopped) ? take_mark(gpu) : NULL;
    if (!mark)
        return NULL;
    mark->stream = stream;
    mark->thread = thread;
    mark->reached = false;
    return place(mark, mark->before) ? mark : NULL;
}

// A mark's turn comes seldom. Its events' handles are addresses in the driver's memory.
static void prefetch_next_events(const struct hg_gpu *gpu) {
    uint32_t next = (uint32_t)HG_LOAD(gpu->free_marks);
    if (!next)
        return;
    hg_prefetch(marks[next - 1].before, EVENT_BYTES);
    hg_prefetch(marks[next - 1].after, EVENT_BYTES);
}

HG_HOT bool hg_mark_end(struct hg_mark *mark, hg_ref first, const uint32_t *graph_words) {
    if (!mark || !place(mark, mark->after))
        return false;
    struct hg_gpu *gpu = mark->gpu;
    mark->first = first;
    mark->graph_words = graph_words;
    mark->next = HG_LOAD(ended);
    while (!HG_CLAIM(ended, mark->next, mark)) {
    }
    prefetch_next_events(gpu);
    return true;
}

struct hg_mark *hg_marks_collect(void) {
    struct hg_mark *oldest = NULL;
    for (struct hg_mark *mark = HG_SWAP(ended, NULL), *older; mark; mark = older) {
        older = mark->next;
        mark->next = oldest;
        oldest = mark;
    }
    return oldest;
}

void hg_marks_stop(void) {
    HG_STORE(stopped, true);
}
