#include "oracle.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

static const struct {
    size_t size;
    bool is_float, is_signed;
    int fraction_bits, bias;
    uint32_t largest;
} types[ncclNumTypes] = {
    [ncclInt8] = {1, false, true},
    [ncclUint8] = {1},
    [ncclInt32] = {4, false, true},
    [ncclUint32] = {4},
    [ncclInt64] = {8, false, true},
    [ncclUint64] = {8},
    [ncclFloat32] = {4, true},
    [ncclFloat64] = {8, true},
    [ncclFloat16] = {2, true, true, 10, 15, 0x7bff},
    [ncclBfloat16] = {2, true, true, 7, 127, 0x7f7f},
    [ncclFloat8e4m3] = {1, true, true, 3, 7, 0x7e},
    [ncclFloat8e5m2] = {1, true, true, 2, 15, 0x7b},
};

size_t oracle_size(ncclDataType_t type) {
    return types[type].size;
}

uint32_t oracle_largest_code(ncclDataType_t type) {
    return types[type].largest;
}

double oracle_value(ncclDataType_t type, uint32_t code) {
    uint32_t per_exponent = 1U << types[type].fraction_bits;
    int exponent = (int)(code / per_exponent);
    double fraction = (double)(code % per_exponent) / per_exponent;
    return exponent ? ldexp(1 + fraction, exponent - types[type].bias)
                    : ldexp(fraction, 1 - types[type].bias);
}

// The 16-bit types overflow to infinity, which is the code after the largest. The 8-bit ones don't.
static uint32_t nearest_code(ncclDataType_t type, double magnitude) {
    uint32_t below = 0;
    uint32_t above = types[type].largest + (types[type].size == 2);
    while (above - below > 1) {
        uint32_t middle = (below + above) / 2;
        if (oracle_value(type, middle) <= magnitude)
            below = middle;
        else
            above = middle;
    }
    double halfway = (oracle_value(type, below) + oracle_value(type, above)) / 2;
    return magnitude < halfway || (magnitude == halfway && below % 2 == 0) ? below : above;
}

uint64_t oracle_round(ncclDataType_t type, double value) {
    if (type == ncclFloat64) {
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    float single = (float)value;
    if (type == ncclFloat32) {
        uint32_t bits;
        memcpy(&bits, &single, sizeof bits);
        return bits;
    }
    uint64_t sign = signbit(single) ? 1U << (8 * types[type].size - 1) : 0;
    return sign | nearest_code(type, fabsf(single));
}

static uint64_t random_bits(int rank, size_t index) {
    uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15U + (uint64_t)rank * 0x632be59bd9b4e019U;
    bits = (bits ^ bits >> 31) * 0xd6e8feb86659fd93U;
    return bits ^ bits >> 29;
}

static double float_input(int rank, size_t index) {
    uint64_t bits = random_bits(rank, index);
    return ldexp((double)(1 + bits % 7), (int)(bits / 7 % 9) - 4) * (bits >> 63 ? -1 : 1);
}

static uint64_t wrap(ncclDataType_t type, uint64_t bits) {
    return bits & UINT64_MAX >> (64 - 8 * types[type].size);
}

static __int128 as_integer(ncclDataType_t type, uint64_t bits) {
    __int128 range = (__int128)1 << 8 * types[type].size;
    __int128 value = wrap(type, bits);
    return types[type].is_signed && value >= range / 2 ? value - range : value;
}

uint64_t oracle_scalar(ncclDataType_t type) {
    return types[type].is_float ? oracle_round(type, 3) : 3;
}

uint64_t oracle_input(ncclDataType_t type, int rank, size_t index) {
    return types[type].is_float ? oracle_round(type, float_input(rank, index))
                                : wrap(type, random_bits(rank, index));
}

static double float_result(ncclDataType_t type, ncclRedOp_t op, int ranks, size_t index) {
    double result = float_input(0, index);
    for (int rank = 1; rank < ranks; rank++) {
        double input = float_input(rank, index);
        result = op == ncclProd  ? result * input
                 : op == ncclMax ? fmax(result, input)
                 : op == ncclMin ? fmin(result, input)
                                 : result + input;
        result = type == ncclFloat64 ? result : (float)result;
    }
    return op == ncclAvg ? result / ranks : op == ORACLE_PREMUL_SUM ? 3 * result : result;
}

static uint64_t integer_result(ncclDataType_t type, ncclRedOp_t op, int ranks, size_t index) {
    uint64_t result = random_bits(0, index);
    for (int rank = 1; rank < ranks; rank++) {
        uint64_t input = random_bits(rank, index);
        bool greater = as_integer(type, input) > as_integer(type, result);
        if (op == ncclMax || op == ncclMin)
            result = greater == (op == ncclMax) ? input : result;
        else
            result = op == ncclProd ? result * input : result + input;
    }
    if (op == ncclAvg)
        return (uint64_t)(as_integer(type, result) / ranks);
    return op == ORACLE_PREMUL_SUM ? 3 * result : result;
}

uint64_t oracle_result(ncclDataType_t type, ncclRedOp_t op, int ranks, size_t index) {
    return types[type].is_float ? oracle_round(type, float_result(type, op, ranks, index))
                                : wrap(type, integer_result(type, op, ranks, index));
}
