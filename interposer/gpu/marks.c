#include "marks.h"

#include "device_comm.h"
#include "driver.h"
#include "hot_path.h"

enum {
    MAX_MARKS = 8192, // several times what CUDA lets a process queue
    EVENT_BYTES = 192,
};

static _Alignas(HG_CACHE_LINE) struct hg_mark marks[MAX_MARKS];
static uint32_t marks_made;
static struct hg_mark *ended; // newest first
static bool stopped;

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

void hg_mark_free(struct hg_mark *mark) {
    uint64_t stack = HG_LOAD(mark->gpu->free_marks);
    do
        HG_STORE(mark->next_free, (uint32_t)stack);
    while (!HG_CLAIM(mark->gpu->free_marks, stack, with_top(stack, (uint32_t)(mark - marks) + 1)));
}

void hg_mark_cancel(struct hg_mark *mark) {
    if (!mark)
        return;
    hg_log_close_call(mark->log);
    hg_mark_free(mark);
}

static bool place(struct hg_mark *mark, void *event) {
    bool entered = hg_gpu_enter(mark->gpu, mark->stream);
    bool placed = hg_driver()->cuEventRecord(event, mark->stream) == CU_OK;
    hg_gpu_leave(entered);
    if (!placed)
        hg_mark_cancel(mark);
    return placed;
}

HG_HOT struct hg_mark *hg_mark_begin(struct hg_tracked *comm, void *stream, uint32_t thread,
                                     hg_kernel_number launch) {
    struct hg_gpu *gpu = comm->gpu;
    struct hg_mark *mark = gpu && gpu->context && !HG_LOAD(stopped) ? take_mark(gpu) : NULL;
    if (!mark)
        return NULL;
    mark->stream = stream;
    mark->thread = thread;
    mark->comm = comm;
    mark->is_replay = launch != HG_NCCL_CALL;
    mark->reached = false;
    mark->reached_us = 0;
    mark->log = hg_log_for(gpu, stream);
    if (mark->log)
        hg_log_close_interval(mark->log);
    mark->has_before = mark->is_replay || !mark->log || hg_log_needs_event(mark->log, thread);
    mark->position = mark->log ? hg_log_append_marked(mark->log, launch) : 0;
    hg_log_open_call(mark->log, comm);
    return !mark->has_before || place(mark, mark->before) ? mark : NULL;
}

// A mark's turn comes seldom. Its events' handles are addresses in the driver's memory.
static void prefetch_next_events(const struct hg_gpu *gpu, bool both) {
    uint32_t next = (uint32_t)HG_LOAD(gpu->free_marks);
    if (!next)
        return;
    if (both)
        hg_prefetch(marks[next - 1].before, EVENT_BYTES);
    hg_prefetch(marks[next - 1].after, EVENT_BYTES);
}

HG_HOT bool hg_mark_end(struct hg_mark *mark, hg_ref first) {
    if (!mark || !place(mark, mark->after))
        return false;
    struct hg_gpu *gpu = mark->gpu;
    bool has_before = mark->has_before;
    mark->first = first;
    mark->device_comm = mark->is_replay ? NULL : HG_LOAD(mark->comm->device_comm);
    mark->work = mark->device_comm ? (uint32_t)mark->device_comm->launched.total : 0;
    hg_log_close_call(mark->log);
    if (mark->log)
        hg_log_note_mark(mark->log, mark->position, mark->thread);
    mark->next = HG_LOAD(ended);
    while (!HG_CLAIM(ended, mark->next, mark)) {
    }
    prefetch_next_events(gpu, has_before);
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
