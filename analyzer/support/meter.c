#include "meter.h"

#include "system.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define FIRST_DELAY_US HG_SECOND
#define REFRESH_US (100 * HG_MS)

static struct {
    const char *activity;
    size_t done, total;
    bool is_running;
    pthread_t thread;
    sem_t stopped;
} meter = {"working"};

static bool is_stopped_within(uint64_t delay_us) {
    uint64_t until_us = hg_clock_us(CLOCK_REALTIME) + delay_us;
    struct timespec until = {(time_t)(until_us / HG_SECOND), (long)(until_us % HG_SECOND * 1000)};
    return sem_timedwait(&meter.stopped, &until) == 0;
}

static void draw(void) {
    size_t done = HG_LOAD(meter.done), total = HG_LOAD(meter.total);
    char amount[64] = "";
    if (total)
        snprintf(amount, sizeof amount, ": %zu of %zu", done, total);
    else if (done)
        snprintf(amount, sizeof amount, ": %zu", done);
    fprintf(stderr, ERASE_LINE "hangar: %s%s", HG_LOAD(meter.activity), amount);
}

static void *keep_drawing(void *unused) {
    if (is_stopped_within(FIRST_DELAY_US))
        return unused;
    do
        draw();
    while (!is_stopped_within(REFRESH_US));
    fputs(ERASE_LINE, stderr);
    return unused;
}

void hg_meter_start(void) {
    const char *terminal = getenv("TERM");
    meter.is_running = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0) &&
                       sem_init(&meter.stopped, 0, 0) == 0 &&
                       pthread_create(&meter.thread, NULL, keep_drawing, NULL) == 0;
}

void hg_meter_stop(void) {
    if (!meter.is_running)
        return;
    sem_post(&meter.stopped);
    pthread_join(meter.thread, NULL);
    sem_destroy(&meter.stopped);
    meter.is_running = false;
}

void hg_meter_stage(const char *activity, size_t total) {
    HG_STORE(meter.done, 0);
    HG_STORE(meter.total, total);
    HG_STORE(meter.activity, activity);
}

void hg_meter_forget_total(void) {
    HG_STORE(meter.total, 0);
}

void hg_meter_count(void) {
    HG_ADD(meter.done, 1);
}
