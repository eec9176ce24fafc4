// Floating-point formats narrower than 32 bits.
#pragma once

#include "nccl.h"

#include <stdbool.h>
#include <stdint.h>

struct minifloat {
    int exponent_bits;
    int fraction_bits;
    uint32_t largest;  // the code of the largest finite value
    bool has_infinity; // as the code after it
    bool saturates;    // overflow gives the largest finite value, as CUDA's fp8 conversions do
};

// NULL for the other types.
const struct minifloat *minifloat_of(ncclDataType_t type);

float minifloat_decode(const struct minifloat *format, uint32_t code);

// Rounds to nearest, ties to even.
uint32_t minifloat_encode(const struct minifloat *format, float value);
