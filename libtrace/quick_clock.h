// CLOCK_MONOTONIC for the recording paths. Even without a system call, reading it costs as much as
// the rest of a record, so the time is reckoned from the processor's counter since a recent
// reading.
#pragma once

#include "system.h"

struct hg_clock_anchor {
    _Alignas(64) uint64_t edition; // odd while it is being moved
    uint64_t ticks, ns;
    uint64_t ns_per_tick; // times 2^32
    uint64_t good_for_ticks;
};

extern struct hg_clock_anchor hg_clock_anchor;

// After the first, one thread calls the second every few milliseconds. Without that, or where the
// kernel does not trust the counter itself, the real clock is read.
void hg_quick_clock_prepare(void);
void hg_quick_clock_align(void);

static inline uint64_t hg_ticks(void) {
    uint64_t ticks = 0;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
#if defined(__x86_64__)
    ticks = __builtin_ia32_rdtsc();
#endif
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return ticks;
}

// May differ from the real clock by a few microseconds either way.
static inline uint64_t hg_quick_clock_us(void) {
    const struct hg_clock_anchor *anchor = &hg_clock_anchor;
    uint64_t edition = HG_LOAD(anchor->edition);
    uint64_t since = hg_ticks() - HG_LOAD(anchor->ticks);
    uint64_t ns = HG_LOAD(anchor->ns) + (since * HG_LOAD(anchor->ns_per_tick) >> 32);
    bool good = since < HG_LOAD(anchor->good_for_ticks) && edition % 2 == 0 &&
                HG_LOAD(anchor->edition) == edition;
    return good ? ns / 1000 : hg_clock_us(CLOCK_MONOTONIC);
}
