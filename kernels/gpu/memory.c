#include "gpu/memory.h"

// Sets `*end` to where the allocation ends.
static enum memory look_up(uintptr_t address, uintptr_t *end) {
    int which[] = {DRIVER_POINTER_MEMORY_TYPE, DRIVER_POINTER_IS_MANAGED,
                   DRIVER_POINTER_RANGE_START, DRIVER_POINTER_RANGE_SIZE};
    unsigned type = 0, is_managed = 0;
    uintptr_t start = 0;
    size_t size = 0;
    if (driver.cuPointerGetAttributes(4, which, (void *[]){&type, &is_managed, &start, &size},
                                      (const void *)address) != DRIVER_OK)
        return MEMORY_UNKNOWN;
    *end = start + size;
    return is_managed || type == DRIVER_MEMORY_DEVICE ? MEMORY_GPU
           : type == DRIVER_MEMORY_HOST               ? MEMORY_PINNED
                                                      : MEMORY_UNKNOWN;
}

enum memory memory_of(const void *address, size_t bytes) {
    uintptr_t end = 0, last = (uintptr_t)address + bytes - 1;
    enum memory memory = look_up((uintptr_t)address, &end);
    // A buffer may span several mappings, as in a pool that grows.
    if (memory == MEMORY_UNKNOWN || last < end || look_up(last, &end) == memory)
        return memory;
    return memory == MEMORY_GPU ? MEMORY_TOO_SHORT : MEMORY_UNKNOWN;
}
