#include "gpu/memory.h"

struct allocation {
    enum memory memory;
    uintptr_t end;
    int device;
    unsigned is_from_malloc;
};

static struct allocation look_up(uintptr_t address) {
    int which[] = {DRIVER_POINTER_MEMORY_TYPE, DRIVER_POINTER_IS_MANAGED,
                   DRIVER_POINTER_RANGE_START, DRIVER_POINTER_RANGE_SIZE,
                   DRIVER_POINTER_DEVICE,      DRIVER_POINTER_IS_FROM_MALLOC};
    struct allocation found = {MEMORY_UNKNOWN};
    unsigned type = 0, is_managed = 0;
    size_t size = 0;
    void *values[] = {&type, &is_managed, &found.end, &size, &found.device, &found.is_from_malloc};
    if (driver.cuPointerGetAttributes(sizeof which / sizeof *which, which, values,
                                      (const void *)address) != DRIVER_OK)
        return (struct allocation){MEMORY_UNKNOWN, .device = ANY_DEVICE};
    found.end += size;
    found.memory = is_managed || type == DRIVER_MEMORY_DEVICE ? MEMORY_GPU
                   : type == DRIVER_MEMORY_HOST               ? MEMORY_PINNED
                                                              : MEMORY_UNKNOWN;
    if (is_managed || type != DRIVER_MEMORY_DEVICE)
        found.device = ANY_DEVICE;
    return found;
}

enum memory memory_of_range(const void *address, size_t bytes, int *device) {
    uintptr_t last = (uintptr_t)address + bytes - 1;
    struct allocation first = look_up((uintptr_t)address);
    *device = first.device;
    if (first.memory == MEMORY_UNKNOWN || last < first.end)
        return first.memory;
    // A buffer may span several mappings, as in a pool that grows.
    if (!first.is_from_malloc && look_up(last).memory == first.memory)
        return first.memory;
    return first.memory == MEMORY_GPU ? MEMORY_TOO_SHORT : MEMORY_UNKNOWN;
}
