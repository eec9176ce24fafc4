// For the code that every call runs. CUDA's own work empties the processor's caches in between, so
// its cost follows the instructions and the lines of memory that it touches.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HG_INLINE __attribute__((always_inline)) static inline
// Keeps a case, and the registers that it has to save, out of its caller.
#define HG_APART __attribute__((noinline))
// Takes in what it calls in its file, unless that is kept apart, and lies beside the others so
// marked. Under a sanitizer, that would expose the functions that are hidden from it.
#ifdef HANGAR_SANITIZE
#define HG_HOT
#else
#define HG_HOT __attribute__((hot, flatten))
#endif

enum {
    HG_CACHE_LINE = 64
};

// In pieces, because the compiler clears a whole record with an instruction that is slow to start.
HG_INLINE void hg_clear(void *start, size_t size) {
#pragma GCC unroll 8
    for (size_t at = 0; at < size; at += HG_CACHE_LINE)
        __builtin_memset((char *)start + at, 0,
                         size - at < HG_CACHE_LINE ? size - at : HG_CACHE_LINE);
}
#define HG_CLEAR(object) hg_clear(&(object), sizeof(object))

// Asks for memory that is about to be written. Any address will do, since this never faults.
HG_INLINE void hg_prefetch(const void *start, size_t size) {
#pragma GCC unroll 8
    for (size_t at = 0; at < size; at += HG_CACHE_LINE) {
#if defined(__x86_64__) // the compiler's own would ask for a copy to read
        __asm__("prefetchw (%0)" : : "r"((uintptr_t)start + at));
#else
        __builtin_prefetch((const char *)start + at, 1);
#endif
    }
}
