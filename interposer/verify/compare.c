#include "compare.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static int digits_of(enum hg_type type) {
    return type == HG_FLOAT64 ? 17 : type == HG_FLOAT32 ? 9 : 5;
}

static void spell(char *text, size_t room, enum hg_type type, const uint8_t *element) {
    int size = (int)hg_type_size(type), unused = 64 - 8 * size;
    uint64_t bits = 0;
    memcpy(&bits, element, (size_t)size);
    char value[32];
    if (hg_is_float(type))
        snprintf(value, sizeof value, "%.*g", digits_of(type), hg_float_value(type, element));
    else if (type == HG_INT8 || type == HG_INT32 || type == HG_INT64)
        snprintf(value, sizeof value, "%" PRId64, (int64_t)(bits << unused) >> unused);
    else
        snprintf(value, sizeof value, "%" PRIu64, bits);
    snprintf(text, room, "%s (0x%0*" PRIx64 ")", value, 2 * size, bits);
}

// True if it is the lowest so far, and so what was expected of it should be added.
static bool count_bad(const struct hg_check *check, size_t element, const uint8_t *found,
                      struct hg_wrong_result *wrong) {
    if (wrong->elements++ && wrong->element < element)
        return false;
    wrong->element = element;
    spell(wrong->found, sizeof wrong->found, check->op.type, found);
    return true;
}

void hg_compare_exact(const struct hg_check *check, size_t start, size_t length,
                      const void *expected, struct hg_wrong_result *wrong) {
    size_t size = hg_type_size(check->op.type);
    const uint8_t *found = hg_output_copy(check) + start * size, *right = expected;
    if (memcmp(found, right, length * size) == 0)
        return;
    for (size_t i = 0; i < length; i++, found += size, right += size)
        if (memcmp(found, right, size) != 0 && count_bad(check, start + i, found, wrong))
            spell(wrong->expected, sizeof wrong->expected, check->op.type, right);
}

void hg_compare_rounded(const struct hg_check *check, size_t start, size_t length,
                        const struct hg_rounding *rounding, const struct hg_bracket *brackets,
                        struct hg_wrong_result *wrong) {
    enum hg_type type = check->op.type;
    size_t size = hg_type_size(type);
    const uint8_t *found = hg_output_copy(check) + start * size;
    for (size_t i = 0; i < length; i++, found += size) {
        struct hg_expectation expected = hg_expect(rounding, brackets[i]);
        if (hg_is_plausible(&expected, hg_float_value(type, found)) ||
            !count_bad(check, start + i, found, wrong))
            continue;
        snprintf(wrong->expected, sizeof wrong->expected, "%.*g", digits_of(type), expected.value);
        wrong->tolerance[0] = '\0';
        if (isfinite(expected.value) && expected.slack > 0)
            snprintf(wrong->tolerance, sizeof wrong->tolerance, "%.2g", expected.slack);
    }
}
