// Diagnoses seeded random jobs, and holds each report against the ground truth.
//
//   test_random_jobs                       the test
//   test_random_jobs --seed N [--dir D]    replays one case, and leaves its dumps in D
//   test_random_jobs --cases N [--from S]  lists the seeds that fail
#include "diagnosis.h"
#include "engine.h"
#include "oracle.h"
#include "render/render.h"
#include "testing.h"

#include <string.h>
#include <unistd.h>

enum {
    CASES = 2000,
    ON_DISK_EVERY = 10,
    MIN_EFFECTIVE = 40,     // cases for each kind of fault
    MIN_BESIDE_ANOTHER = 3, // of those, with a second effective fault
};

struct tally {
    int cases, grades[SIM_UNJUST + 1];
    int on_disk, wrapped, fewest_ranks, most_ranks;
    int by_effective[3];
    // Injected faults: not effective, the only effective one, or one of two.
    int by_kind[SIM_FAULT_KINDS][3];
};

static void count_case(struct tally *tally, const struct sim_scenario *scenario,
                       const struct sim_expectation *expectation) {
    int effective = 0, ranks = scenario->setup.ranks;
    HG_EACH(duty, expectation->duties)
        effective += duty->effective;
    HG_EACH(duty, expectation->duties)
        tally->by_kind[duty->fault->kind][duty->effective ? effective : 0]++;
    tally->by_effective[effective]++;
    tally->wrapped +=
        scenario->job->processes.items->ring.header->process.operations > scenario->setup.history;
    tally->fewest_ranks = tally->cases++ ? HG_MIN(tally->fewest_ranks, ranks) : ranks;
    tally->most_ranks = HG_MAX(tally->most_ranks, ranks);
}

static void print_failure(long seed, const struct sim_scenario *scenario, enum sim_grade grade,
                          const char *reason) {
    printf("seed %ld: %s: %s (%d ranks", seed, grade == SIM_UNJUST ? "UNJUST" : "inexact", reason,
           scenario->setup.ranks);
    HG_EACH(fault, scenario->faults)
        printf(", %s", sim_fault_names[fault->kind]);
    puts(")");
}

static void run_case(struct tally *tally, long seed, const char *kept_in, bool verbose) {
    struct sim_scenario scenario;
    struct sim_expectation expectation;
    struct sim_diagnosis diagnosis;
    sim_scenario_make(&scenario, seed);
    sim_run(scenario.job);
    sim_expect(&scenario, &expectation);
    count_case(tally, &scenario, &expectation);
    if (verbose) {
        sim_scenario_print(stdout, &scenario);
        sim_expectation_print(stdout, &expectation);
        putchar('\n');
    }

    char scratch[] = P_tmpdir "/hangar-simulation-XXXXXX";
    bool use_scratch = !kept_in && seed % ON_DISK_EVERY == 0;
    const char *folder = use_scratch ? hg_must(mkdtemp(scratch)) : kept_in;
    tally->on_disk += folder != NULL;
    enum sim_grade grade = SIM_INEXACT;
    if (sim_diagnose(scenario.job, folder, kept_in, &diagnosis)) {
        grade = sim_grade(&expectation, &diagnosis.analysis.report, &diagnosis.error);
        if (verbose)
            hg_render_text(stdout, &diagnosis.analysis.report);
    }
    if (use_scratch)
        rmdir(scratch);
    tally->grades[grade]++;
    if (grade != SIM_EXACT)
        print_failure(seed, &scenario, grade, diagnosis.error.text);
    sim_diagnosis_free(&diagnosis);
    sim_expectation_free(&expectation);
    sim_scenario_free(&scenario);
}

static struct tally run_cases(long from, long count) {
    struct tally tally = {0};
    for (long seed = from; seed < from + count; seed++)
        run_case(&tally, seed, NULL, false);
    printf("%-16s %13s %6s %12s\n", "fault", "not effective", "alone", "with another");
    for (int kind = 0; kind < SIM_FAULT_KINDS; kind++)
        printf("%-16s %13d %6d %12d\n", sim_fault_names[kind], tally.by_kind[kind][0],
               tally.by_kind[kind][1], tally.by_kind[kind][2]);
    printf("%d cases of %d to %d ranks, %d with wrapped rings, %d through files\n", tally.cases,
           tally.fewest_ranks, tally.most_ranks, tally.wrapped, tally.on_disk);
    printf("%d with no effective fault, %d with one, %d with two\n", tally.by_effective[0],
           tally.by_effective[1], tally.by_effective[2]);
    printf("%d exact, %d inexact, %d blame an innocent rank\n", tally.grades[SIM_EXACT],
           tally.grades[SIM_INEXACT], tally.grades[SIM_UNJUST]);
    return tally;
}

static int run_all_cases(void **state) {
    static struct tally tally;
    tally = run_cases(1, CASES);
    *state = &tally;
    return 0;
}

static void no_innocent_rank_is_blamed(void **state) {
    const struct tally *tally = *state;
    assert_int_equal(tally->grades[SIM_UNJUST], 0);
}

static void at_least_99_percent_are_exact(void **state) {
    const struct tally *tally = *state;
    assert_in_range(tally->grades[SIM_EXACT], CASES * 99 / 100, CASES);
}

static void the_cases_cover_every_fault_and_size(void **state) {
    const struct tally *tally = *state;
    for (int kind = 0; kind < SIM_FAULT_KINDS; kind++) {
        assert_in_range(tally->by_kind[kind][1] + tally->by_kind[kind][2], MIN_EFFECTIVE, CASES);
        assert_in_range(tally->by_kind[kind][2], MIN_BESIDE_ANOTHER, CASES);
    }
    for (int effective = 0; effective <= 2; effective++)
        assert_in_range(tally->by_effective[effective], CASES / 12, CASES);
    assert_in_range(tally->wrapped, CASES / 10, CASES);
    assert_int_equal(tally->fewest_ranks, 2);
    assert_int_equal(tally->most_ranks, 512);
}

static void assert_exact(const long *seeds, size_t count) {
    struct tally tally = {0};
    for (size_t i = 0; i < count; i++)
        run_case(&tally, seeds[i], NULL, false);
    assert_int_equal(tally.grades[SIM_EXACT], count);
}

// Rare cycles and stalled groups, each of which a simpler rule would get wrong.
static void hard_cases_beyond_those_are_exact(void **state) {
    (void)state;
    static const long seeds[] = {2010,  4336,  4723,  4763,  5393,  7623,  8134,  8431, 10846,
                                 16543, 16828, 18081, 19873, 21831, 30945, 39518, 42052};
    assert_exact(seeds, HG_COUNT(seeds));
}

static void teardown_behind_a_peer_that_hung_and_aborted_is_innocent(void **state) {
    (void)state;
    static const long seeds[] = {108016, 114791};
    assert_exact(seeds, HG_COUNT(seeds));
}

static void a_pipeline_stage_is_not_outvoted_in_its_first_call(void **state) {
    (void)state;
    assert_exact(&(long){106514}, 1);
}

// Ranks that left early, or a call too many: the evidence fits both.
static void undecidable_cases_blame_nobody_innocent(void **state) {
    (void)state;
    static const long seeds[] = {10004, 13677};
    struct tally tally = {0};
    for (size_t i = 0; i < HG_COUNT(seeds); i++)
        run_case(&tally, seeds[i], NULL, false);
    assert_int_equal(tally.grades[SIM_UNJUST], 0);
}

static int run_chosen_cases(int argc, char **argv) {
    long seed = -1, cases = 0, from = 1;
    const char *folder = NULL;
    bool usable = argc % 2;
    for (int i = 1; usable && i < argc; i += 2) {
        long *number = strcmp(argv[i], "--seed") == 0    ? &seed
                       : strcmp(argv[i], "--cases") == 0 ? &cases
                       : strcmp(argv[i], "--from") == 0  ? &from
                                                         : NULL;
        if (strcmp(argv[i], "--dir") == 0)
            folder = argv[i + 1];
        else
            usable = number && hg_parse_int(argv[i + 1], 0, INT_MAX, number);
    }
    if (!usable || (seed >= 0) == (cases > 0) || (folder && cases)) {
        fprintf(stderr, "usage: %s [--seed N [--dir D] | --cases N [--from S]]\n", argv[0]);
        return 2;
    }
    struct tally tally = {0};
    if (cases)
        tally = run_cases(from, cases);
    else
        run_case(&tally, seed, folder, true);
    return tally.grades[SIM_EXACT] != tally.cases;
}

int main(int argc, char **argv) {
    if (argc > 1)
        return run_chosen_cases(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_innocent_rank_is_blamed),
        cmocka_unit_test(at_least_99_percent_are_exact),
        cmocka_unit_test(hard_cases_beyond_those_are_exact),
        cmocka_unit_test(teardown_behind_a_peer_that_hung_and_aborted_is_innocent),
        cmocka_unit_test(a_pipeline_stage_is_not_outvoted_in_its_first_call),
        cmocka_unit_test(undecidable_cases_blame_nobody_innocent),
        cmocka_unit_test(the_cases_cover_every_fault_and_size),
    };
    return cmocka_run_group_tests(tests, run_all_cases, NULL);
}
