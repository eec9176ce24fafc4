// Expected results, worked out one element at a time with none of the library's code.
#pragma once

#include "nccl.h"

#include <stdint.h>

// Stands for a sum of inputs times oracle_scalar.
#define ORACLE_PREMUL_SUM ncclNumOps

// An element is passed as its bits.
size_t oracle_size(ncclDataType_t type);
uint64_t oracle_scalar(ncclDataType_t type);

// Floating-point inputs are chosen so that 8 of them add and multiply exactly in 32 bits, in any
// order, but not in the narrower types. Products of more are rounded in rank order.
uint64_t oracle_input(ncclDataType_t type, int rank, size_t index);
uint64_t oracle_result(ncclDataType_t type, ncclRedOp_t op, int ranks, size_t index);

// For the floating-point types, and values other than NaN.
uint64_t oracle_round(ncclDataType_t type, double value);
// For the narrow ones, and finite codes with no sign.
double oracle_value(ncclDataType_t type, uint32_t code);
uint32_t oracle_largest_code(ncclDataType_t type);
