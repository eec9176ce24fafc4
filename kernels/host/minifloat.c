#include "host/minifloat.h"

#include <math.h>
#include <string.h>

enum {
    FLOAT_FRACTION_BITS = 23,
    FLOAT_BIAS = 127,
};

const struct minifloat *minifloat_of(ncclDataType_t type) {
    static const struct minifloat float16 = {5, 10, 0x7bff, true, false};
    static const struct minifloat bfloat16 = {8, 7, 0x7f7f, true, false};
    static const struct minifloat e4m3 = {4, 3, 0x7e, false, true};
    static const struct minifloat e5m2 = {5, 2, 0x7b, true, true};
    switch (type) {
    case ncclFloat16: return &float16;
    case ncclBfloat16: return &bfloat16;
    case ncclFloat8e4m3: return &e4m3;
    case ncclFloat8e5m2: return &e5m2;
    default: return NULL;
    }
}

static int bias_of(const struct minifloat *format) {
    return (1 << (format->exponent_bits - 1)) - 1;
}

static uint32_t sign_bit_of(const struct minifloat *format) {
    return 1U << (format->exponent_bits + format->fraction_bits);
}

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float minifloat_decode(const struct minifloat *format, uint32_t code) {
    uint32_t magnitude = code & (sign_bit_of(format) - 1);
    float value;
    if (magnitude > format->largest) {
        value = format->has_infinity && magnitude == format->largest + 1 ? INFINITY : NAN;
    } else {
        // Subnormals share the scale of the lowest normal exponent, without its leading one.
        int exponent = (int)(magnitude >> format->fraction_bits);
        if (exponent == 0)
            exponent = 1;
        uint32_t significand = magnitude - ((uint32_t)(exponent - 1) << format->fraction_bits);
        value =
            (float)(significand * power_of_two(exponent - bias_of(format) - format->fraction_bits));
    }
    return code & sign_bit_of(format) ? -value : value;
}

static uint32_t shift_rounding_to_even(uint32_t value, int shift) {
    if (shift > FLOAT_FRACTION_BITS + 1)
        return 0;
    return (value + (1U << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

uint32_t minifloat_encode(const struct minifloat *format, float value) {
    if (isnan(value))
        return sign_bit_of(format) - 1;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = bits >> 31 ? sign_bit_of(format) : 0;
    bits &= INT32_MAX;

    int exponent = (int)(bits >> FLOAT_FRACTION_BITS);
    if (exponent == 0)
        exponent = 1;
    uint32_t significand = bits - ((uint32_t)(exponent - 1) << FLOAT_FRACTION_BITS);
    int shift = FLOAT_FRACTION_BITS - format->fraction_bits;
    exponent += bias_of(format) - FLOAT_BIAS;
    if (exponent < 1) {
        shift += 1 - exponent;
        exponent = 1;
    }
    // The leading one, and a carry from rounding, both add to the exponent.
    uint32_t magnitude = ((uint32_t)(exponent - 1) << format->fraction_bits) +
                         shift_rounding_to_even(significand, shift);
    if (magnitude > format->largest)
        magnitude = format->saturates ? format->largest : format->largest + 1;
    return sign | magnitude;
}
