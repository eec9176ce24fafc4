#include "dumper.h"

#include "caller_state.h"
#include "comms.h"
#include "complaints.h"
#include "gpu/cupti.h"
#include "gpu/poller.h"
#include "hangar.h"
#include "inspect.h"
#include "pauses.h"
#include "recorder.h"
#include "salvage.h"
#include "threads.h"
#include "tidy.h"

#include <json-c/json.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

#define PATIENCE_US (3 * HG_SECOND)
#define LONG_PATIENCE_US (10 * HG_SECOND)
#define SAMPLE_LIFE_US (5 * HG_SECOND)
// A job may have its own use for the dump signal, and send it all the time.
#define SIGNAL_GAP_US (250 * HG_MS)

// The triggers, and after them the other tasks.
enum {
    TASK_INSPECT = HG_ON_OUTSIDE,
    TASK_SAMPLE,
    TASK_LISTEN,
    TASK_OBJECT,
    TASK_MAKE_RING,
    TASK_FIND_FOLDER,
    TASK_CLEAR,
    TASK_STOP,
    TASKS,
};

// What other threads share with the dumping one.
static struct {
    sem_t wakeups;
    uint64_t asked[TASKS], served[TASKS];
    bool succeeded[TASKS];
    uint64_t finished;    // tasks so far
    uint64_t given_up_on; // the number of the task that somebody last gave up on, from 1
    bool stalled;         // the watchdog's latest word
    uint64_t usual_pause_us;
    pthread_mutex_t call_lock;
    uint32_t call_comm;
    char call_path[PATH_MAX];
} desk;

static struct hg_activity *sample;
static uint64_t sampled_us, signal_dumped_us;
static bool alarm_is_written;

static uint64_t ask(int task) {
    uint64_t ticket = HG_ADD(desk.asked[task], 1);
    sem_post(&desk.wakeups);
    return ticket;
}

static bool is_stuck(void) {
    return HG_LOAD(desk.given_up_on) > HG_LOAD(desk.finished);
}

// Time in which the whole process stood still does not count against the thread. A job that aborts
// many communicators does not wait for each.
static bool ask_and_wait(int task, uint64_t patience_us) {
    uint64_t ticket = ask(task), waited_us = 0;
    while (HG_LOAD(desk.served[task]) < ticket && !is_stuck() && waited_us < patience_us) {
        uint64_t before_us = hg_clock_us(CLOCK_MONOTONIC);
        hg_sleep_us(HG_MS);
        waited_us += HG_MIN(hg_clock_us(CLOCK_MONOTONIC) - before_us, 10 * HG_MS);
    }
    uint64_t under_way = HG_LOAD(desk.finished) + 1;
    bool done = HG_LOAD(desk.served[task]) >= ticket;
    if (!done)
        HG_STORE(desk.given_up_on, under_way);
    if (!done && task == TASK_MAKE_RING)
        hg_complain(HG_RING_TROUBLE,
                    "HANGAR_RING_DIR does not answer. This process is not recorded.");
    else if (!done)
        hg_complain(HG_FOLDER_TROUBLE,
                    "the dump folder does not answer. Use `hangar dump --dir` on this node.");
    hg_print_complaints();
    return done && HG_LOAD(desk.succeeded[task]);
}

void hg_dump_soon(enum hg_trigger trigger) {
    if (trigger == HG_ON_WATCHDOG)
        HG_STORE(desk.stalled, true);
    ask(trigger);
}

bool hg_dump_and_wait(enum hg_trigger trigger) {
    return ask_and_wait(trigger, PATIENCE_US);
}

void hg_inspect_soon(void) {
    ask(TASK_INSPECT);
}

void hg_sample_soon(void) {
    ask(TASK_SAMPLE);
}

void hg_listen_soon(void) {
    ask(TASK_LISTEN);
}

void hg_object_soon(void) {
    ask(TASK_OBJECT);
}

void hg_recover_soon(uint64_t usual_pause_us) {
    HG_STORE(desk.usual_pause_us, usual_pause_us);
    HG_STORE(desk.stalled, false);
    ask(HG_ON_RECOVERY);
}

void hg_dumper_tick(void) {
    if (HG_LOAD(desk.asked[HG_ON_SIGNAL]) != HG_LOAD(desk.served[HG_ON_SIGNAL]))
        sem_post(&desk.wakeups);
}

static void take_sample(struct hg_ring *ring) {
    hg_activity_free(sample);
    sample = hg_settings()->stacks ? hg_activity_sample() : NULL;
    sampled_us = hg_ring_now(ring);
}

static void inspect(struct hg_ring *ring) {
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
}

static bool write_dump(struct hg_ring *ring, enum hg_trigger trigger) {
    struct hg_error error;
    struct hg_dump_request request = {.trigger = trigger,
                                      .fate = HG_LOAD(ring->header->process.fate),
                                      .only_comm =
                                          trigger == HG_ON_CALL ? HG_LOAD(desk.call_comm) : 0};
    if (!hg_dump_tidily(ring, &request, &error)) {
        bool same_cause = hg_ends_with(error.text, strerror(EMFILE)); // as kept the ring in memory
        if (ring->fd < 0)
            hg_complain(same_cause ? HG_RING_TROUBLE : HG_FOLDER_TROUBLE, "%s.", error.text);
        else
            hg_complain(HG_FOLDER_TROUBLE, "%s. The evidence stays in %s for `hangar dump`.",
                        error.text, ring->path);
        return false;
    }
    if (trigger == HG_ON_CALL)
        memcpy(desk.call_path, request.path, sizeof request.path);
    if (trigger == HG_ON_EXIT)
        hg_ring_remove(ring, request.path);
    return true;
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

static bool dump_failure(struct hg_ring *ring, enum hg_trigger trigger) {
    bool in_trouble = trigger == HG_ON_ERROR || HG_LOAD(ring->header->op_cursor.in_flight) > 0;
    if (!is_new_failure(ring, in_trouble))
        return true;
    if (in_trouble)
        inspect(ring);
    bool written = write_dump(ring, trigger);
    if (in_trouble)
        hg_pauses_object(ring);
    if (trigger == HG_ON_ERROR)
        hg_salvage_neighbours(ring);
    return written;
}

static void raise_alarm(struct hg_ring *ring) {
    inspect(ring);
    alarm_is_written |= write_dump(ring, HG_ON_WATCHDOG);
    hg_salvage_neighbours(ring);
    hg_pauses_listen(ring);
}

// Behind a slow file system, the next stall may have begun and been dumped by now.
static void withdraw_alarm(struct hg_ring *ring) {
    if (alarm_is_written && !HG_LOAD(desk.stalled))
        alarm_is_written = !write_dump(ring, HG_ON_RECOVERY);
    hg_pauses_excuse(ring, HG_LOAD(desk.usual_pause_us));
}

// Only the shared folder is spared: should the job be killed in its pause, the ring has its stacks.
static void listen_in_pause(struct hg_ring *ring) {
    hg_pauses_listen(ring);
    if (HG_LOAD(ring->header->inspected_us) < HG_LOAD(ring->header->process.progress_us))
        inspect(ring);
    hg_salvage_neighbours(ring);
}

static void find_folder(struct hg_ring *ring) {
    char real[PATH_MAX];
    hg_absolute_path(hg_settings()->dir, real, sizeof real);
    if (!is_stuck()) // by now the job may have gone on, and changed its working folder
        memcpy(ring->header->dump_dir, real, strlen(real) + 1);
}

static void *sweep(void *ring) {
    hg_clear_stale_rings(ring);
    return NULL;
}

static bool serve(struct hg_ring *ring, int task) {
    switch (task) {
    case HG_ON_WATCHDOG: raise_alarm(ring); break;
    case HG_ON_RECOVERY: withdraw_alarm(ring); break;
    case HG_ON_SIGNAL:
    case HG_ON_CALL: inspect(ring); return write_dump(ring, task);
    case HG_ON_ERROR:
    case HG_ON_ABORT: return dump_failure(ring, task);
    case HG_ON_EXIT: return write_dump(ring, task);
    case TASK_INSPECT: {
        uint64_t ticket = HG_LOAD(ring->header->inspections_asked);
        inspect(ring);
        HG_STORE(ring->header->inspections_served, ticket);
        break;
    }
    case TASK_SAMPLE: take_sample(ring); break;
    case TASK_LISTEN: listen_in_pause(ring); break;
    case TASK_OBJECT: hg_pauses_object(ring); break;
    case TASK_MAKE_RING: return hg_recorder_make_ring(ring);
    case TASK_FIND_FOLDER: find_folder(ring); break;
    case TASK_CLEAR:
        // On yet another thread, because other jobs' folders may hang where ours does not.
        if (hg_clear_earlier_attempts(ring))
            hg_start_thread_with("hangar-sweep", sweep, ring);
        break;
    default:
        if (ring->header)
            hg_ring_remove(ring, "");
    }
    return true;
}

static bool is_due(int task) {
    uint64_t now_us = hg_clock_us(CLOCK_MONOTONIC);
    bool exiting = HG_LOAD(desk.asked[HG_ON_EXIT]);
    if (task == HG_ON_SIGNAL && now_us - signal_dumped_us < SIGNAL_GAP_US && !exiting)
        return false;
    if (task == HG_ON_EXIT) // so that even a short-lived attempt clears up after the one before
        return HG_LOAD(desk.asked[TASK_CLEAR]) == desk.served[TASK_CLEAR];
    // The process is about to end, and would cut off a dump that nobody waits for. Libraries that
    // are unloaded after us can still hang, though.
    return !desk.served[HG_ON_EXIT] || (task != HG_ON_RECOVERY && task != HG_ON_SIGNAL);
}

static void *run(void *ring) {
    hg_leave_descriptor_table();
    while (!desk.served[TASK_STOP]) {
        sem_wait(&desk.wakeups);
        for (int task = 0; task < TASKS; task++) {
            uint64_t ticket = HG_LOAD(desk.asked[task]);
            if (ticket == desk.served[task] || !is_due(task))
                continue;
            HG_STORE(desk.succeeded[task], !hg_ring_was_lost() && serve(ring, task));
            if (task == HG_ON_SIGNAL)
                signal_dumped_us = hg_clock_us(CLOCK_MONOTONIC);
            HG_ADD(desk.finished, 1);
            HG_STORE(desk.served[task], ticket);
        }
    }
    return NULL;
}

bool hg_dumper_start(struct hg_ring *ring) {
    memset(&desk, 0, sizeof desk); // a forked child has copied its parent's, in any state
    pthread_mutex_init(&desk.call_lock, NULL);
    sample = NULL;
    alarm_is_written = false;
    if (sem_init(&desk.wakeups, 0, 0) != 0 || !hg_start_thread_with("hangar-dump", run, ring)) {
        hg_warn("cannot start a thread. This process is not recorded.");
        return false;
    }
    if (!ask_and_wait(TASK_MAKE_RING, LONG_PATIENCE_US)) {
        hg_dumper_stop();
        return false;
    }
    ask_and_wait(TASK_FIND_FOLDER, PATIENCE_US);
    hg_ring_publish(ring);
    ask(TASK_CLEAR);
    return true;
}

void hg_dumper_stop(void) {
    if (is_stuck())
        ask(TASK_STOP);
    else
        ask_and_wait(TASK_STOP, PATIENCE_US);
}

int hangar_dump(struct ncclComm *comm, char *path, size_t path_size) {
    if (!hg_own_ring())
        return ENODATA;
    struct hg_tracked *tracked = hg_comm_find(comm);
    if (comm && !tracked)
        return EINVAL;
    struct hg_caller_state caller = hg_caller_save();
    hg_poller_catch_up();
    pthread_mutex_lock(&desk.call_lock);
    HG_STORE(desk.call_comm, tracked ? tracked->record->number : 0);
    bool done = ask_and_wait(HG_ON_CALL, LONG_PATIENCE_US);
    if (done && path)
        snprintf(path, path_size, "%s", desk.call_path);
    pthread_mutex_unlock(&desk.call_lock);
    hg_caller_restore(caller);
    return done ? 0 : EIO;
}
