// Which results a floating-point reduction may have, whatever the order of its operands and however
// often it rounds to their type. The reference reduces two doubles for each element, between which
// every partial result must lie, and so they bound each rounding error.
#pragma once

#include "check.h"

// For a sum: its positive terms, and the magnitudes of its negative ones.
// For a product: its factors of magnitude 1 or more, and the others.
// For an extreme: the value, negated for a minimum, and 1 if any is NaN.
struct hg_bracket {
    double first, second;
};

struct hg_rounding {
    enum hg_type type;
    enum hg_reduction reduction;
    ncclRedOp_t combine; // reduces both halves of a bracket
    double factor;       // this rank's, for a PreMulSum
    double divisor;
    double growth;  // the error of all roundings together, relative to the largest partial result
    double floor;   // what underflow may add to it
    double largest; // finite value
    bool saturates;
};

struct hg_expectation {
    double value, slack;
    double low, high; // the finite results that are plausible; none if low > high
    bool plus_infinity, minus_infinity, nan;
};

static inline bool hg_is_float(enum hg_type type) {
    return type >= HG_FLOAT16;
}

double hg_float_value(enum hg_type type, const uint8_t *element);

// False if the operation has one right result, bit for bit.
bool hg_rounding_of(const struct hg_check *check, struct hg_rounding *rounding);

void hg_bracket_inputs(const struct hg_rounding *rounding, const uint8_t *input, size_t count,
                       struct hg_bracket *brackets);

// From the bracket that those of all ranks were combined into.
struct hg_expectation hg_expect(const struct hg_rounding *rounding, struct hg_bracket bracket);
bool hg_is_plausible(const struct hg_expectation *expectation, double found);
