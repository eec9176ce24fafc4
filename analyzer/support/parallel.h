// Spreads work over the processors that this process may use.
#pragma once

#include <stddef.h>

// Calls `work` once for each index, and returns when all are done. `work` may call this again, and
// then gets the processors that are idle.
void hg_parallel(size_t count, void (*work)(void *context, size_t index), void *context);
// The same for work that takes less than a microsecond, and so is handed out in blocks.
void hg_parallel_blocks(size_t count, void (*work)(void *context, size_t index), void *context);
