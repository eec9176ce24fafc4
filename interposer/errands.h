// Hands numbered errands to one thread. Requests that pile up for an errand are served by one run.
// Asking and waiting are safe in a signal handler.
#pragma once

#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    HG_MAX_ERRANDS = 32
};

struct hg_errands {
    sem_t wakeups;
    uint64_t asked[HG_MAX_ERRANDS], served[HG_MAX_ERRANDS];
    bool succeeded[HG_MAX_ERRANDS];
    uint64_t finished;    // runs so far
    uint64_t given_up_on; // the run that somebody last gave up on, from 1
};

enum hg_errand_result {
    HG_ERRAND_DONE,
    HG_ERRAND_FAILED,
    HG_ERRAND_OVERDUE,
};

void hg_errands_init(struct hg_errands *errands);

void hg_errand_ask(struct hg_errands *errands, int errand);
// Does not wait at all while the thread is stuck.
enum hg_errand_result hg_errand_await(struct hg_errands *errands, int errand, uint64_t patience_us);

bool hg_errand_is_pending(const struct hg_errands *errands, int errand);
// Somebody gave up waiting, and no errand has ended since.
bool hg_errands_are_stuck(const struct hg_errands *errands);

// Has the thread look again at what it has put off.
void hg_errands_wake(struct hg_errands *errands);

// For the thread: sleeps until it is woken, then serves what is pending and due, in order.
void hg_errands_run(struct hg_errands *errands, bool (*is_due)(int errand),
                    bool (*serve)(void *context, int errand), void *context);
