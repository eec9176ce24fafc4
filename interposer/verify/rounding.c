#include "rounding.h"

#include "host/minifloat.h"

#include <float.h>
#include <math.h>
#include <string.h>

struct format {
    double ulp; // of 1
    double largest;
    double tiniest; // subnormal
    double flushed; // hardware may take anything up to this for zero
    bool saturates;
};

static const struct format formats[] = {
    [HG_FLOAT16] = {0x1p-10, 65504, 0x1p-24, 0},
    [HG_FLOAT32] = {FLT_EPSILON, FLT_MAX, 0x1p-149, FLT_MIN},
    [HG_FLOAT64] = {DBL_EPSILON, DBL_MAX, 0x1p-1074, DBL_MIN},
    [HG_BFLOAT16] = {0x1p-7, 0x1.fep127, 0x1p-133, FLT_MIN},
    [HG_FLOAT8_E4M3] = {0x1p-3, 448, 0x1p-9, 0, true},
    [HG_FLOAT8_E5M2] = {0x1p-2, 57344, 0x1p-16, 0, true},
};

double hg_float_value(enum hg_type type, const uint8_t *element) {
    union {
        double wide;
        float single;
        uint16_t half;
    } value;
    if (type == HG_FLOAT64)
        return memcpy(&value, element, sizeof value.wide), value.wide;
    if (type == HG_FLOAT32)
        return memcpy(&value, element, sizeof value.single), value.single;
    value.half = *element;
    if (!formats[type].saturates)
        memcpy(&value, element, sizeof value.half);
    return minifloat_decode(minifloat_of((ncclDataType_t)(type - 1)), value.half);
}

// Each step may cost a whole unit in the last place, so that a switch which truncates passes too.
bool hg_rounding_of(const struct hg_check *check, struct hg_rounding *rounding) {
    enum hg_type type = check->op.type;
    enum hg_reduction reduction = check->op.reduction;
    if (!hg_is_float(type) || reduction == HG_NO_REDUCTION)
        return false;
    const struct format *format = &formats[type];
    bool is_extreme = reduction == HG_MAXIMUM || reduction == HG_MINIMUM;
    bool multiplies = !is_extreme && reduction != HG_SUM;
    double ranks = check->size;
    // NCCL averages by multiplying each term with 1/n, which it has rounded to the type.
    double steps = ranks - 1 + (reduction == HG_PREMUL_SUM) + 2 * (reduction == HG_AVG);
    if (type == HG_FLOAT64) // the reference rounds as coarsely
        steps = 2 * steps + 1;
    *rounding = (struct hg_rounding){
        .type = type,
        .reduction = reduction,
        .combine = is_extreme             ? ncclMax
                   : reduction == HG_PROD ? ncclProd
                                          : ncclSum,
        .factor = reduction == HG_PREMUL_SUM ? hg_float_value(type, check->scalar) : 1,
        .divisor = reduction == HG_AVG ? ranks : 1,
        .growth = steps * format->ulp * (1 + format->ulp) +
                  (reduction == HG_AVG ? ranks * format->tiniest : 0),
        .floor = is_extreme ? format->flushed
                            : 2 * ranks * format->flushed + multiplies * ranks * format->tiniest,
        .largest = format->largest,
        .saturates = format->saturates};
    if (reduction == HG_PROD)
        rounding->growth = fmin(expm1(steps * log1p(format->ulp)), FLT_MAX);
    return true;
}

static struct hg_bracket bracket_of(const struct hg_rounding *rounding, double value) {
    if (rounding->combine == ncclMax) {
        double ranked = rounding->reduction == HG_MINIMUM ? -value : value;
        return isnan(value) ? (struct hg_bracket){-INFINITY, 1} : (struct hg_bracket){ranked, 0};
    }
    if (rounding->combine == ncclProd)
        return fabs(value) < 1 ? (struct hg_bracket){1, value} : (struct hg_bracket){value, 1};
    value *= rounding->factor;
    return (struct hg_bracket){value < 0 ? 0 : value, value < 0 ? -value : 0};
}

void hg_bracket_inputs(const struct hg_rounding *rounding, const uint8_t *input, size_t count,
                       struct hg_bracket *brackets) {
    size_t size = hg_type_size(rounding->type);
    for (size_t i = 0; i < count; i++)
        brackets[i] = bracket_of(rounding, hg_float_value(rounding->type, input + i * size));
}

static const struct hg_expectation only_nan = {NAN, 0, INFINITY, -INFINITY, .nan = true};

static struct hg_expectation expect_sum(const struct hg_rounding *rounding, double gains,
                                        double losses) {
    if (isnan(gains))
        return only_nan;
    // Before dividing, since a library may add first.
    double reach = 1 + rounding->growth, largest = rounding->largest;
    struct hg_expectation e = {.plus_infinity = gains * reach > largest,
                               .minus_infinity = losses * reach > largest};
    e.nan = e.plus_infinity && e.minus_infinity;
    gains /= rounding->divisor;
    losses /= rounding->divisor;
    e.value = gains - losses;
    if (isinf(gains) || isinf(losses)) {
        // In doubles, that may be the reference's own overflow.
        bool may_be_finite = rounding->saturates || rounding->type == HG_FLOAT64;
        e.low = may_be_finite ? -INFINITY : INFINITY;
        e.high = -e.low;
        return e;
    }
    e.slack = rounding->growth * HG_MAX(gains, losses) + rounding->floor;
    // A partial sum that sticks at the largest value forgets the rest.
    e.low = HG_MIN(gains, largest) - losses - e.slack;
    e.high = gains - HG_MIN(losses, largest) + e.slack;
    return e;
}

static struct hg_expectation expect_product(const struct hg_rounding *rounding, double large,
                                            double small) {
    if (isnan(large))
        return only_nan;
    if (isinf(large))
        return (struct hg_expectation){large * small, 0, -INFINITY, INFINITY, true, true, true};
    double peak = fabs(large) * (1 + rounding->growth);
    struct hg_expectation e = {large * small};
    // What underflow loses, the large factors magnify.
    e.slack = rounding->growth * fabs(e.value) + rounding->floor * peak;
    e.low = e.value - e.slack;
    e.high = e.value + e.slack;
    if (peak > rounding->largest) {
        e.plus_infinity = e.minus_infinity = e.nan = true;
        e.low = HG_MIN(e.low, 0);
        e.high = HG_MAX(e.high, 0);
    }
    return e;
}

static struct hg_expectation expect_extreme(const struct hg_rounding *rounding, double ranked,
                                            bool has_nan) {
    bool is_minimum = rounding->reduction == HG_MINIMUM;
    double value = is_minimum ? -ranked : ranked;
    double kept = isinf(value) && rounding->saturates ? copysign(rounding->largest, value) : value;
    double slack = fabs(value) < rounding->floor ? rounding->floor : 0;
    struct hg_expectation e = {value, slack, kept - slack, kept + slack, .nan = has_nan};
    // NCCL prefers a number to NaN. Other ways to compare let NaN win, or knock out the extreme.
    if (has_nan && is_minimum)
        e.high = INFINITY;
    else if (has_nan)
        e.low = -INFINITY;
    e.plus_infinity = value == INFINITY || e.high == INFINITY;
    e.minus_infinity = value == -INFINITY || e.low == -INFINITY;
    return e;
}

struct hg_expectation hg_expect(const struct hg_rounding *rounding, struct hg_bracket bracket) {
    if (rounding->combine == ncclSum)
        return expect_sum(rounding, bracket.first, bracket.second);
    if (rounding->combine == ncclProd)
        return expect_product(rounding, bracket.first, bracket.second);
    return expect_extreme(rounding, bracket.first, bracket.second > 0);
}

bool hg_is_plausible(const struct hg_expectation *expectation, double found) {
    if (isnan(found))
        return expectation->nan;
    if (isinf(found))
        return found > 0 ? expectation->plus_infinity : expectation->minus_infinity;
    return found >= expectation->low && found <= expectation->high;
}
