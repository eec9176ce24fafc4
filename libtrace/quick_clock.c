#include "quick_clock.h"

#include <string.h>

enum {
    SHORTEST_BASE_NS = 5000000, // to measure the counter's rate over
    GOOD_FOR_NS = 50000000,
    LONGEST_READING_TICKS = 2000, // a longer one was interrupted
};

struct hg_clock_anchor hg_clock_anchor;

static bool kernel_trusts_counter;

void hg_quick_clock_prepare(void) {
    char source[32];
    hg_read_text("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                 sizeof source);
    kernel_trusts_counter = strcmp(source, "tsc\n") == 0;
}

static bool read_both(uint64_t *ticks, uint64_t *ns) {
    for (int tries = 0; tries < 3; tries++) {
        struct timespec now;
        uint64_t before = hg_ticks();
        clock_gettime(CLOCK_MONOTONIC, &now);
        *ticks = hg_ticks();
        *ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
        if (*ticks - before < LONGEST_READING_TICKS)
            return true;
    }
    return false;
}

void hg_quick_clock_align(void) {
    struct hg_clock_anchor *anchor = &hg_clock_anchor;
    uint64_t ticks, ns;
    if (!kernel_trusts_counter || !read_both(&ticks, &ns) || ns - anchor->ns < SHORTEST_BASE_NS)
        return;
    // Measured anew each time, because NTP changes the clock's rate.
    bool has_base = anchor->ticks && ticks > anchor->ticks;
    double rate = has_base ? (double)(ns - anchor->ns) / (double)(ticks - anchor->ticks) : 0;
    uint64_t edition = anchor->edition | 1; // odd already in a child that was forked meanwhile
    HG_STORE(anchor->edition, edition);
    HG_STORE(anchor->ticks, ticks);
    HG_STORE(anchor->ns, ns);
    HG_STORE(anchor->ns_per_tick, (uint64_t)(rate * 0x1p32));
    HG_STORE(anchor->good_for_ticks, has_base ? (uint64_t)(GOOD_FOR_NS / rate) : 0);
    HG_STORE(anchor->edition, edition + 1);
}
