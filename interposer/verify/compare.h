// Holds part of an operation's output against what the reference backend made of its inputs.
#pragma once

#include "rounding.h"

// Both look at `length` elements from `start`. They add the bad ones to the count in `wrong`, and
// describe the lowest so far.
void hg_compare_exact(const struct hg_check *check, size_t start, size_t length,
                      const void *expected, struct hg_wrong_result *wrong);
void hg_compare_rounded(const struct hg_check *check, size_t start, size_t length,
                        const struct hg_rounding *rounding, const struct hg_bracket *brackets,
                        struct hg_wrong_result *wrong);
