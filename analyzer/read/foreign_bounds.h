// What other tools' files may cost, beyond the limits on all evidence. docs/other-evidence.md lists
// these.
#pragma once

#include "support/bounds.h"

enum {
    HG_MAX_PARSED_BYTES = 1 << 30, // that the values of one file take in memory
    HG_MAX_MEMO = 1 << 24,         // values that a pickle keeps, to refer to them again
    HG_MAX_GROUPS = 1 << 14,       // in one Flight Recorder dump
    // Records of processes and communicators that are made only because another rank's file
    // implies them, so that a few bytes can ask for many.
    HG_MAX_IMPLIED = 1 << 20,
};

// Adds to the count of implied records, unless that would take it past its limit.
static inline bool hg_afford_implied(size_t *implied, size_t more, struct hg_error *error) {
    if (more > HG_MAX_IMPLIED - *implied)
        return hg_fail_limit(error, HG_MAX_IMPLIED, "ranks and memberships that are only implied");
    *implied += more;
    return true;
}
