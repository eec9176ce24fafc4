#include "testing.h"

#include "quick_clock.h"

// Far below the time between alignments, which is what a wrong rate or anchor would be off by.
#define TOLERANCE_US 200

static void assert_agrees_with_the_real_clock(void) {
    uint64_t before_us = hg_clock_us(CLOCK_MONOTONIC), quick_us = hg_quick_clock_us();
    assert_in_range(quick_us, before_us - TOLERANCE_US,
                    hg_clock_us(CLOCK_MONOTONIC) + TOLERANCE_US);
}

static void it_agrees_before_and_between_alignments(void **state) {
    (void)state;
    hg_quick_clock_prepare();
    assert_agrees_with_the_real_clock();
    for (int i = 0; i < 100; i++) {
        if (i % 10 == 0)
            hg_quick_clock_align();
        hg_sleep_us(HG_MS);
        assert_agrees_with_the_real_clock();
    }
}

static void an_anchor_that_is_stale_or_half_moved_is_not_used(void **state) {
    (void)state;
    uint64_t ticks = hg_ticks();
    const struct hg_clock_anchor unusable[] = {
        {.edition = 2, .ticks = ticks - 2000, .good_for_ticks = 1000},
        {.edition = 2, .ticks = ticks + (UINT64_C(1) << 50), .good_for_ticks = UINT32_MAX},
        {.edition = 3, .ticks = ticks, .good_for_ticks = UINT64_MAX},
    };
    for (size_t i = 0; i < HG_COUNT(unusable); i++) {
        hg_clock_anchor = unusable[i];
        assert_agrees_with_the_real_clock();
    }
    hg_clock_anchor.edition++;
    assert_int_equal(hg_quick_clock_us(), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_before_and_between_alignments),
        cmocka_unit_test(an_anchor_that_is_stale_or_half_moved_is_not_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
