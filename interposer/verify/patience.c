#include "patience.h"

#include "system.h"
#include "verifier.h"

enum {
    NAP_US = 200,
    LIMITS_IN_ALL = 12,
    ALLOWANCES_IN_A_TIMEOUT = 3,
};

static uint64_t progress_of_all;
static _Thread_local uint64_t allowance_ends_us; // 0 until the call's first wait

void hg_note_progress(uint64_t *progress) {
    HG_ADD(*progress, 1);
    HG_ADD(progress_of_all, 1);
}

void hg_renew_allowance(void) {
    allowance_ends_us = 0;
}

static bool nap_within(uint64_t *ends_us, uint64_t nap_us) {
    uint64_t now_us = hg_clock_us(CLOCK_MONOTONIC);
    if (!*ends_us)
        *ends_us = now_us + hg_recorder->settings()->timeout_us / ALLOWANCES_IN_A_TIMEOUT;
    if (now_us >= *ends_us)
        return false;
    hg_recorder->note_progress();
    hg_sleep_us(nap_us);
    return true;
}

bool hg_nap_if_allowed(uint64_t nap_us) {
    return nap_within(&allowance_ends_us, nap_us);
}

static bool lasts(struct hg_patience *patience) {
    uint64_t now_us = hg_clock_us(CLOCK_MONOTONIC);
    uint64_t progress = HG_LOAD(*(patience->progress ? patience->progress : &progress_of_all));
    if (!patience->began_us)
        patience->began_us = patience->moved_us = now_us;
    if (progress != patience->seen)
        patience->moved_us = now_us;
    patience->seen = progress;
    return now_us - patience->moved_us < patience->limit_us &&
           now_us - patience->began_us < LIMITS_IN_ALL * patience->limit_us;
}

bool hg_wait_patiently(struct hg_patience *patience) {
    return lasts(patience) && hg_nap_if_allowed(NAP_US);
}

bool hg_wait_to_exit(struct hg_patience *patience) {
    static uint64_t ends_us; // one exit drains twice
    return lasts(patience) && nap_within(&ends_us, NAP_US);
}
