#include "errands.h"

#include "system.h"

void hg_errands_init(struct hg_errands *errands) {
    *errands = (struct hg_errands){0};
    sem_init(&errands->wakeups, 0, 0);
}

void hg_errands_wake(struct hg_errands *errands) {
    sem_post(&errands->wakeups);
}

void hg_errand_ask(struct hg_errands *errands, int errand) {
    HG_ADD(errands->asked[errand], 1);
    hg_errands_wake(errands);
}

bool hg_errand_is_pending(const struct hg_errands *errands, int errand) {
    return HG_LOAD(errands->asked[errand]) != HG_LOAD(errands->served[errand]);
}

bool hg_errands_are_stuck(const struct hg_errands *errands) {
    return HG_LOAD(errands->given_up_on) > HG_LOAD(errands->finished);
}

// Time in which the whole process stood still does not count against the thread.
enum hg_errand_result hg_errand_await(struct hg_errands *errands, int errand,
                                      uint64_t patience_us) {
    uint64_t ticket = HG_ADD(errands->asked[errand], 1), waited_us = 0;
    hg_errands_wake(errands);
    while (HG_LOAD(errands->served[errand]) < ticket && !hg_errands_are_stuck(errands) &&
           waited_us < patience_us) {
        uint64_t before_us = hg_clock_us(CLOCK_MONOTONIC);
        hg_sleep_us(HG_MS);
        waited_us += HG_MIN(hg_clock_us(CLOCK_MONOTONIC) - before_us, 10 * HG_MS);
    }
    uint64_t under_way = HG_LOAD(errands->finished) + 1;
    if (HG_LOAD(errands->served[errand]) >= ticket)
        return HG_LOAD(errands->succeeded[errand]) ? HG_ERRAND_DONE : HG_ERRAND_FAILED;
    HG_STORE(errands->given_up_on, under_way);
    return HG_ERRAND_OVERDUE;
}

void hg_errands_run(struct hg_errands *errands, bool (*is_due)(int errand),
                    bool (*serve)(void *context, int errand), void *context) {
    sem_wait(&errands->wakeups);
    for (int errand = 0; errand < HG_MAX_ERRANDS; errand++) {
        uint64_t ticket = HG_LOAD(errands->asked[errand]);
        if (ticket == errands->served[errand] || !is_due(errand))
            continue;
        HG_STORE(errands->succeeded[errand], serve(context, errand));
        HG_ADD(errands->finished, 1);
        HG_STORE(errands->served[errand], ticket);
    }
}
