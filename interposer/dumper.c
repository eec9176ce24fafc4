#include "dumper.h"

#include "comms.h"
#include "dump.h"
#include "gpu/cupti.h"
#include "gpu/poller.h"
#include "hangar.h"
#include "inspect.h"
#include "recorder.h"
#include "salvage.h"

#include <errno.h>
#include <json-c/json.h>
#include <semaphore.h>
#include <stdio.h>

#define PATIENCE_US (3 * HG_SECOND)
#define SAMPLE_LIFE_US (5 * HG_SECOND)

// The triggers, and after them the tasks that write no file.
enum {
    TASK_INSPECT = HG_ON_OUTSIDE,
    TASK_SAMPLE,
    TASKS,
};

static sem_t wakeups;
static uint64_t asked[TASKS], served[TASKS];
static bool written[TASKS];

static pthread_mutex_t inspection_lock = PTHREAD_MUTEX_INITIALIZER;
static struct hg_activity *sample;
static uint64_t sampled_us;

static uint64_t ask(int task) {
    uint64_t ticket = HG_ADD(asked[task], 1);
    sem_post(&wakeups);
    return ticket;
}

void hg_dump_soon(enum hg_trigger trigger) {
    ask(trigger);
}

void hg_inspect_soon(void) {
    ask(TASK_INSPECT);
}

void hg_sample_soon(void) {
    ask(TASK_SAMPLE);
}

bool hg_dump_and_wait(enum hg_trigger trigger) {
    static bool gave_up; // a job that aborts many communicators should not wait for each
    int saved = errno;
    uint64_t ticket = ask(trigger), deadline = hg_clock_us(CLOCK_MONOTONIC) + PATIENCE_US;
    while (HG_LOAD(served[trigger]) < ticket && !HG_LOAD(gave_up) &&
           hg_clock_us(CLOCK_MONOTONIC) < deadline)
        hg_sleep_us(HG_MS);
    bool done = HG_LOAD(served[trigger]) >= ticket;
    if (!done && !HG_SWAP(gave_up, true))
        hg_warn("the dump folder does not answer. Use `hangar dump --dir` on this node.");
    errno = saved;
    return done && HG_LOAD(written[trigger]);
}

static void take_sample(struct hg_ring *ring) {
    pthread_mutex_lock(&inspection_lock);
    hg_activity_free(sample);
    sample = hg_settings()->stacks ? hg_activity_sample() : NULL;
    sampled_us = hg_ring_now(ring);
    pthread_mutex_unlock(&inspection_lock);
}

static void inspect(struct hg_ring *ring) {
    pthread_mutex_lock(&inspection_lock);
    uint64_t now_us = hg_ring_now(ring);
    bool usable = now_us - sampled_us < SAMPLE_LIFE_US && now_us - sampled_us > 50 * HG_MS &&
                  sampled_us > HG_LOAD(ring->header->process.progress_us);
    struct json_object *inspection =
        hg_settings()->stacks ? hg_inspect(usable ? sample : NULL) : json_object_new_object();
    if (inspection) {
        hg_cupti_report(inspection);
        const char *text = json_object_to_json_string_ext(inspection, JSON_C_TO_STRING_PLAIN);
        if (text)
            hg_record_inspection(ring, text, now_us);
        json_object_put(inspection);
    }
    pthread_mutex_unlock(&inspection_lock);
}

static bool write_dump(struct hg_ring *ring, struct hg_dump_request *request) {
    static bool warned;
    struct hg_error error;
    request->fate = HG_LOAD(ring->header->process.fate);
    if (hg_dump_ring(ring, request, &error))
        return true;
    if (!HG_SWAP(warned, true) || request->trigger == HG_ON_CALL)
        hg_warn("%s. The evidence stays in %s for `hangar dump`.", error.text, ring->path);
    return false;
}

// One failure sets off many errors and aborts, and only the first shows what went wrong.
static bool is_new_failure(const struct hg_ring *ring, bool in_trouble) {
    static uint64_t last_completed = UINT64_MAX;
    static bool was_in_trouble;
    uint64_t completed = HG_LOAD(ring->header->process.last_completed);
    if (completed == last_completed && (was_in_trouble || !in_trouble))
        return false;
    last_completed = completed;
    was_in_trouble = in_trouble;
    return true;
}

static bool serve(struct hg_ring *ring, int task) {
    struct hg_ring_header *header = ring->header;
    if (task == TASK_SAMPLE) {
        take_sample(ring);
        return true;
    }
    if (task == TASK_INSPECT) {
        uint64_t ticket = HG_LOAD(header->inspections_asked);
        inspect(ring);
        HG_STORE(header->inspections_served, ticket);
        return true;
    }
    bool in_trouble = task == HG_ON_ERROR || HG_LOAD(header->op_cursor.in_flight) > 0;
    if ((task == HG_ON_ERROR || task == HG_ON_ABORT) && !is_new_failure(ring, in_trouble))
        return true;
    if (task != HG_ON_RECOVERY && task != HG_ON_EXIT && (task != HG_ON_ABORT || in_trouble))
        inspect(ring);
    bool done = write_dump(ring, &(struct hg_dump_request){.trigger = task});
    if (task == HG_ON_WATCHDOG || task == HG_ON_ERROR)
        hg_salvage_neighbours(ring);
    return done;
}

static void *run(void *ring) {
    hg_clear_earlier_attempts(ring);
    for (;;) {
        sem_wait(&wakeups);
        for (int task = 0; task < TASKS; task++) {
            uint64_t ticket = HG_LOAD(asked[task]);
            if (ticket == served[task])
                continue;
            HG_STORE(written[task], serve(ring, task));
            HG_STORE(served[task], ticket);
        }
    }
    return NULL;
}

bool hg_dumper_start(void) {
    pthread_mutex_init(&inspection_lock, NULL); // a forked child may have copied it locked
    return sem_init(&wakeups, 0, 0) == 0 && hg_start_thread("hangar-dump", run);
}

int hangar_dump(struct ncclComm *comm, char *path, size_t path_size) {
    struct hg_ring *ring = hg_recording();
    if (!ring)
        return ENODATA;
    struct hg_tracked *tracked = hg_comm_find(comm);
    if (comm && !tracked)
        return EINVAL;
    int saved = errno;
    struct hg_dump_request request = {.trigger = HG_ON_CALL,
                                      .only_comm = tracked ? tracked->record->number : 0};
    hg_poller_catch_up();
    inspect(ring);
    bool done = write_dump(ring, &request);
    if (done && path)
        snprintf(path, path_size, "%s", request.path);
    errno = saved;
    return done ? 0 : EIO;
}
