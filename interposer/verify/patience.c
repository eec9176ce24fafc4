#include "patience.h"

#include "system.h"

enum {
    NAP_US = 200
};

static uint64_t progress;

void hg_note_progress(void) {
    HG_ADD(progress, 1);
}

bool hg_wait_patiently(struct hg_patience *patience) {
    uint64_t now_us = hg_clock_us(CLOCK_MONOTONIC), latest = HG_LOAD(progress);
    if (!patience->since_us || latest != patience->progress)
        *patience = (struct hg_patience){patience->limit_us, latest, now_us};
    if (now_us - patience->since_us >= patience->limit_us)
        return false;
    hg_sleep_us(NAP_US);
    return true;
}
