// Walks a captured stack.
#pragma once

#include "frame.h"

// Fills `addresses` with one address in each frame's current instruction, innermost first.
size_t hg_unwind(const struct hg_unwinder *unwinder, uintptr_t *addresses, size_t limit);
