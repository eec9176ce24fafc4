// The error bound against a library that rounds to the type at every hop, in any order.
#include "host/minifloat.h"
#include "rounding.h"
#include "signature.h"
#include "testing.h"

#include <math.h>
#include <string.h>

enum {
    MAX_RANKS = 300,
    TRIALS = 2000,
};

struct trial {
    enum hg_type type;
    enum hg_reduction reduction;
    int ranks;
    uint64_t inputs[MAX_RANKS], scalars[MAX_RANKS];
};

static uint64_t draw(void) {
    static uint64_t drawn;
    return hg_mix(1, ++drawn);
}

static double value_of(enum hg_type type, uint64_t bits) {
    return hg_float_value(type, (const uint8_t *)&bits);
}

static uint64_t bits_of(enum hg_type type, double value) {
    uint64_t bits = 0;
    if (type == HG_FLOAT64)
        memcpy(&bits, &value, sizeof value);
    else if (type == HG_FLOAT32)
        memcpy(&bits, &(float){(float)value}, sizeof(float));
    else
        bits = minifloat_encode(minifloat_of((ncclDataType_t)(type - 1)), (float)value);
    return bits;
}

// NCCL computes fp8 in fp16, and so rounds twice.
static double rounded(enum hg_type type, double value) {
    if (type >= HG_FLOAT8_E4M3)
        value = value_of(HG_FLOAT16, bits_of(HG_FLOAT16, value));
    return value_of(type, bits_of(type, value));
}

static double combine(enum hg_reduction reduction, double a, double b) {
    switch (reduction) {
    case HG_PROD: return a * b;
    case HG_MAXIMUM: return fmax(a, b);
    case HG_MINIMUM: return fmin(a, b);
    default: return a + b;
    }
}

// As a chain, like a ring, or as a random tree.
static double reduce_as_nccl(const struct trial *t, bool as_chain) {
    double terms[MAX_RANKS] = {0};
    for (int i = 0; i < t->ranks; i++) {
        terms[i] = value_of(t->type, t->inputs[i]);
        if (t->reduction == HG_AVG)
            terms[i] =
                rounded(t->type, terms[i] * value_of(t->type, bits_of(t->type, 1.0 / t->ranks)));
        if (t->reduction == HG_PREMUL_SUM)
            terms[i] = rounded(t->type, terms[i] * value_of(t->type, t->scalars[i]));
    }
    for (int left = t->ranks - 1; left > 0; left--) {
        int other = as_chain ? 0 : (int)(draw() % (uint64_t)left);
        terms[other] = rounded(t->type, combine(t->reduction, terms[other], terms[left]));
    }
    return terms[0];
}

static struct hg_expectation expectation_of(const struct trial *t) {
    struct hg_rounding rounding = {0};
    struct hg_bracket all = {0}, own;
    for (int i = 0; i < t->ranks; i++) {
        struct hg_check check = {{.type = t->type, .reduction = t->reduction}, i, t->ranks};
        memcpy(check.scalar, &t->scalars[i], sizeof check.scalar);
        assert_true(hg_rounding_of(&check, &rounding));
        hg_bracket_inputs(&rounding, (const uint8_t *)&t->inputs[i], 1, &own);
        enum hg_reduction how = (enum hg_reduction)(rounding.combine + 1);
        all = i ? (struct hg_bracket){combine(how, all.first, own.first),
                                      combine(how, all.second, own.second)}
                : own;
    }
    return hg_expect(&rounding, all);
}

static double uniform(double low, double high) {
    return low + (high - low) * (double)(draw() >> 11) * 0x1p-53;
}

static uint64_t draw_input(enum hg_type type, uint64_t style, uint64_t common) {
    uint64_t sign = 1ULL << (8 * hg_type_size(type) - 1), any_sign = draw() & sign;
    uint64_t infinity = bits_of(type, INFINITY);
    switch (style % 8) {
    case 0: return draw();
    case 1: return bits_of(type, uniform(-1, 1));
    case 2: return bits_of(type, uniform(0.8, 1.25));
    case 3: return common;                                  // errors that all go one way
    case 4: return (common + draw() % 4) ^ any_sign;        // cancellation
    case 5: return (draw() % 16) | any_sign;                // zeros and subnormals
    case 6: return (infinity + 1 - draw() % 16) | any_sign; // overflow, infinity and NaN
    default: return draw_input(type, draw() % 7, common);
    }
}

static void a_healthy_library_is_never_accused(void **state) {
    (void)state;
    static const int sizes[] = {1, 2, 2, 3, 3, 4, 5, 8, 17, 72, MAX_RANKS};
    struct trial t;
    for (t.type = HG_FLOAT16; t.type <= HG_FLOAT8_E5M2; t.type++) {
        for (t.reduction = HG_SUM; t.reduction <= HG_PREMUL_SUM; t.reduction++) {
            for (int trial = 0; trial < 10 * TRIALS; trial++) {
                uint64_t style = draw(), scalar_style = draw(), common = draw();
                t.ranks = sizes[draw() % HG_COUNT(sizes)];
                for (int i = 0; i < t.ranks; i++) {
                    t.inputs[i] = draw_input(t.type, style, common);
                    t.scalars[i] = draw_input(t.type, scalar_style, common);
                }
                struct hg_expectation e = expectation_of(&t);
                double found = reduce_as_nccl(&t, trial % 2);
                if (!hg_is_plausible(&e, found))
                    fail_msg("%s of %d x %s from %a gave %a, outside %a to %a",
                             hg_name(&hg_reductions, t.reduction), t.ranks,
                             hg_name(&hg_types, t.type), value_of(t.type, t.inputs[0]), found,
                             e.low, e.high);
            }
        }
    }
}

static void assert_flips_are_caught(enum hg_type type, int ranks, int highest_bits) {
    struct trial t = {type, .ranks = ranks};
    for (t.reduction = HG_SUM; t.reduction <= HG_PREMUL_SUM; t.reduction++) {
        for (int trial = 0; trial < TRIALS; trial++) {
            for (int i = 0; i < ranks; i++) {
                t.inputs[i] = bits_of(type, uniform(0.9, 1.2));
                t.scalars[i] = bits_of(type, uniform(0.5, 1));
            }
            struct hg_expectation e = expectation_of(&t);
            uint64_t right = bits_of(type, reduce_as_nccl(&t, true));
            int bit = 8 * (int)hg_type_size(type) - 1 - trial % highest_bits;
            if (hg_is_plausible(&e, value_of(type, right ^ 1ULL << bit)))
                fail_msg("bit %d of a %s of %d x %s passes", bit,
                         hg_name(&hg_reductions, t.reduction), ranks, hg_name(&hg_types, type));
        }
    }
}

static void a_flipped_high_bit_is_caught(void **state) {
    (void)state;
    assert_flips_are_caught(HG_FLOAT64, 8, 56);
    assert_flips_are_caught(HG_FLOAT32, 8, 26);
    assert_flips_are_caught(HG_FLOAT32, 72, 23);
    assert_flips_are_caught(HG_FLOAT16, 8, 10);
    assert_flips_are_caught(HG_BFLOAT16, 8, 10);
    assert_flips_are_caught(HG_FLOAT8_E4M3, 2, 4);
    assert_flips_are_caught(HG_FLOAT8_E5M2, 2, 1);
}

static bool passes(enum hg_reduction reduction, double a, double b, double found) {
    struct trial t = {HG_FLOAT16, reduction, 2, {bits_of(HG_FLOAT16, a), bits_of(HG_FLOAT16, b)}};
    struct hg_expectation e = expectation_of(&t);
    return hg_is_plausible(&e, found);
}

static void special_values_come_only_from_inputs_that_allow_them(void **state) {
    (void)state;
    for (enum hg_reduction reduction = HG_SUM; reduction <= HG_AVG; reduction++) {
        assert_false(passes(reduction, 1, 2, NAN));
        assert_false(passes(reduction, 1, 2, INFINITY));
        assert_true(passes(reduction, 0.0, -0.0, -0.0));
        assert_true(passes(reduction, 0.0, -0.0, 0.0));
    }
    assert_false(passes(HG_SUM, 1, NAN, 1));
    assert_false(passes(HG_SUM, 1, INFINITY, 1));
    assert_false(passes(HG_SUM, 60000, 60000, -INFINITY));
    assert_true(passes(HG_SUM, 60000, 60000, INFINITY));
    assert_true(passes(HG_MAXIMUM, 1, NAN, 1));
    assert_true(passes(HG_MAXIMUM, 1, NAN, NAN));
    assert_false(passes(HG_MAXIMUM, 1, NAN, 2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_healthy_library_is_never_accused),
        cmocka_unit_test(a_flipped_high_bit_is_caught),
        cmocka_unit_test(special_values_come_only_from_inputs_that_allow_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
