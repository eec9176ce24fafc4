// The memory for copies: one range of HANGAR_VERIFY_MEMORY, touched and pinned only as far as it is
// needed. It is never given back, because unpinning waits for the GPU.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// NULL if there is no room now.
void *hg_arena_take(size_t size);
void hg_arena_release(void *memory);

// Both need a current context, and return the driver's status.
int hg_arena_pin(const void *memory, size_t size);
// Queues a copy from the GPU into pinned memory.
int hg_arena_fetch(void *to, const void *from, size_t size, void *stream);
