#include "patience.h"

#include "system.h"

enum {
    NAP_US = 200,
    LIMITS_IN_ALL = 12,
};

static uint64_t progress_of_all;

void hg_note_progress(uint64_t *progress) {
    HG_ADD(*progress, 1);
    HG_ADD(progress_of_all, 1);
}

bool hg_wait_patiently(struct hg_patience *patience) {
    uint64_t now_us = hg_clock_us(CLOCK_MONOTONIC);
    uint64_t progress = HG_LOAD(*(patience->progress ? patience->progress : &progress_of_all));
    if (!patience->began_us)
        patience->began_us = patience->moved_us = now_us;
    if (progress != patience->seen)
        patience->moved_us = now_us;
    patience->seen = progress;
    if (now_us - patience->moved_us >= patience->limit_us ||
        now_us - patience->began_us >= LIMITS_IN_ALL * patience->limit_us)
        return false;
    hg_sleep_us(NAP_US);
    return true;
}
