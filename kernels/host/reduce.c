#include "host/reduce.h"

#include "host/minifloat.h"

#include <math.h>
#include <string.h>

struct arithmetic {
    void (*combine)(ncclRedOp_t op, void *partial, const void *other, size_t count);
    void (*scale)(void *partial, const void *scalar, size_t count);
    void (*divide)(void *partial, int ranks, size_t count);
};

#define NEVER(value) false
#define FOR_EACH(statement)                                                                        \
    for (size_t i = 0; i < count; i++)                                                             \
    statement

// Sums and products use `Wrapping`, because signed overflow is undefined. Min and max prefer a
// number to NaN, as CUDA's do.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define DEFINE_ARITHMETIC(name, Type, Wrapping, is_nan)                                            \
    static void combine_##name(ncclRedOp_t op, void *partial, const void *other, size_t count) {   \
        Type *a = partial;                                                                         \
        const Type *b = other;                                                                     \
        if (op == ncclProd)                                                                        \
            FOR_EACH(a[i] = (Type)((Wrapping)a[i] * (Wrapping)b[i]));                              \
        else if (op == ncclMax)                                                                    \
            FOR_EACH(a[i] = b[i] > a[i] || is_nan(a[i]) ? b[i] : a[i]);                            \
        else if (op == ncclMin)                                                                    \
            FOR_EACH(a[i] = b[i] < a[i] || is_nan(a[i]) ? b[i] : a[i]);                            \
        else                                                                                       \
            FOR_EACH(a[i] = (Type)((Wrapping)a[i] + (Wrapping)b[i]));                              \
    }                                                                                              \
    static void scale_##name(void *partial, const void *scalar, size_t count) {                    \
        Type *a = partial;                                                                         \
        Type factor;                                                                               \
        memcpy(&factor, scalar, sizeof factor);                                                    \
        FOR_EACH(a[i] = (Type)((Wrapping)a[i] * (Wrapping)factor));                                \
    }                                                                                              \
    static void divide_##name(void *partial, int ranks, size_t count) {                            \
        Type *a = partial;                                                                         \
        FOR_EACH(a[i] = (Type)(a[i] / ranks));                                                     \
    }                                                                                              \
    static const struct arithmetic name##_arithmetic = {combine_##name, scale_##name, divide_##name}
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_ARITHMETIC(int8, int8_t, uint8_t, NEVER);
DEFINE_ARITHMETIC(uint8, uint8_t, uint8_t, NEVER);
DEFINE_ARITHMETIC(int32, int32_t, uint32_t, NEVER);
DEFINE_ARITHMETIC(uint32, uint32_t, uint32_t, NEVER);
DEFINE_ARITHMETIC(int64, int64_t, uint64_t, NEVER);
DEFINE_ARITHMETIC(uint64, uint64_t, uint64_t, NEVER);
DEFINE_ARITHMETIC(float32, float, float, isnan);
DEFINE_ARITHMETIC(float64, double, double, isnan);

static const struct arithmetic *arithmetic_of(ncclDataType_t type) {
    switch (type) {
    case ncclInt8: return &int8_arithmetic;
    case ncclUint8: return &uint8_arithmetic;
    case ncclInt32: return &int32_arithmetic;
    case ncclUint32: return &uint32_arithmetic;
    case ncclInt64: return &int64_arithmetic;
    case ncclUint64: return &uint64_arithmetic;
    case ncclFloat64: return &float64_arithmetic;
    default: return &float32_arithmetic;
    }
}

static void widen(ncclDataType_t type, void *partial, const uint8_t *input, size_t count) {
    const struct minifloat *format = minifloat_of(type);
    size_t size = operation_type_size(type);
    if (!format) {
        memcpy(partial, input, count * size);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint16_t code = input[i * size];
        if (size == sizeof code)
            memcpy(&code, input + i * size, sizeof code);
        ((float *)partial)[i] = minifloat_decode(format, code);
    }
}

static void narrow(ncclDataType_t type, uint8_t *output, const void *partial, size_t count) {
    const struct minifloat *format = minifloat_of(type);
    size_t size = operation_type_size(type);
    if (!format) {
        memcpy(output, partial, count * size);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint16_t code = (uint16_t)minifloat_encode(format, ((const float *)partial)[i]);
        if (size == sizeof code)
            memcpy(output + i * size, &code, sizeof code);
        else
            output[i] = (uint8_t)code;
    }
}

size_t reduce_partial_size(ncclDataType_t type) {
    return minifloat_of(type) ? sizeof(float) : operation_type_size(type);
}

void reduce_begin(const struct operation *operation, void *partial, const void *input,
                  size_t count) {
    widen(operation->type, partial, input, count);
    if (operation->reduction.premultiplied) {
        union {
            float widened;
            uint64_t largest;
        } scalar;
        widen(operation->type, &scalar, operation->reduction.scalar, 1);
        arithmetic_of(operation->type)->scale(partial, &scalar, count);
    }
}

void reduce_combine(const struct operation *operation, void *partial, const void *other,
                    size_t count) {
    arithmetic_of(operation->type)->combine(operation->reduction.op, partial, other, count);
}

void reduce_finish(const struct operation *operation, void *output, void *partial, size_t count) {
    if (operation->reduction.op == ncclAvg)
        arithmetic_of(operation->type)->divide(partial, operation->reduction.ranks, count);
    narrow(operation->type, output, partial, count);
}
