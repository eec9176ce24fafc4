// A full ring of a training job's operations, with noisy times, makes a small dump.
#include "testing.h"

#include "dump.h"
#include "record.h"
#include "signature.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    HISTORY = 16384,
    CALLS_PER_STEP = 300,
    BUDGET = 56 << 10, // leaves 8 KiB for stacks
};

static struct hg_ring ring;

static uint64_t noise(uint64_t range) {
    static uint64_t draws;
    return hg_mix(1, ++draws) % range;
}

static void record_call(struct hg_comm *const comms[2], uint64_t place, uint64_t *now_us) {
    static const uint8_t kinds[] = {HG_ALL_REDUCE, HG_ALL_GATHER, HG_REDUCE_SCATTER};
    uint64_t plan = hg_mix(2, place);
    struct hg_op op = {.kind = kinds[plan % 3],
                       .type = 1 + (plan >> 8) % 9,
                       .count = plan >> 44,
                       .peer = -1,
                       .called_us = *now_us += (plan >> 16) % 4000 + noise(200)};
    hg_ref ref = hg_record_op(&ring, comms[plan >> 32 & 1], &op);
    hg_record_state(&ring, ref, HG_ENQUEUED, *now_us += 10 + noise(20));
    hg_record_state(&ring, ref, HG_STARTED, *now_us += noise(100));
    hg_record_state(&ring, ref, HG_COMPLETED, *now_us += 50 + noise(200));
}

static int fill_ring(void **state) {
    (void)state;
    struct hg_error error;
    struct hg_ring_shape shape = hg_ring_default_shape(HISTORY);
    if (!hg_ring_create(&ring, NULL, &shape, &error))
        return 1;
    struct hg_comm model = {.size = 8, .phase = HG_READY};
    struct hg_comm *comms[] = {hg_record_comm(&ring, &model), hg_record_comm(&ring, &model)};
    uint64_t now_us = HG_SECOND;
    for (uint64_t call = 0; call < 2 * HISTORY; call++)
        record_call(comms, call % CALLS_PER_STEP, &now_us);
    return 0;
}

static void a_full_ring_fits_the_budget(void **state) {
    (void)state;
    char folder[] = "/tmp/hangar-size-XXXXXX";
    struct hg_dump_request request = {.dir = mkdtemp(folder)};
    struct hg_error error;
    struct stat status;
    assert_true(hg_dump_ring(&ring, &request, &error));
    assert_int_equal(stat(request.path, &status) | unlink(request.path) | rmdir(folder), 0);
    assert_in_range(status.st_size, 1, BUDGET);
}

static void only_old_times_lose_their_microseconds(void **state) {
    (void)state;
    struct hg_snapshot snapshot, again;
    struct hg_detail exact, coarse;
    assert_true(hg_snapshot_take(&ring, 1, &snapshot, &exact));
    assert_true(hg_snapshot_take(&ring, 1, &again, &coarse));
    exact.history.items[0].state = coarse.history.items[0].state = HG_STARTED;
    hg_detail_coarsen(&coarse);
    assert_int_equal(coarse.history.count, HISTORY);
    for (size_t i = 0; i < HISTORY; i++) {
        const struct hg_op *before = &exact.history.items[i], *after = &coarse.history.items[i];
        uint64_t grain = i == 0 || i >= HISTORY - 512 ? 1 : HG_MS;
        assert_int_equal(after->called_us, before->called_us / grain * grain);
        assert_int_equal(after->ended_us, before->ended_us / grain * grain);
    }
    hg_snapshot_free(&snapshot);
    hg_snapshot_free(&again);
    hg_detail_free(&exact);
    hg_detail_free(&coarse);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_full_ring_fits_the_budget),
                                       cmocka_unit_test(only_old_times_lose_their_microseconds)};
    return cmocka_run_group_tests(tests, fill_ring, NULL);
}
