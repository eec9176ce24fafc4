// How the writers of operations and of proxy operations share out their slots.
#pragma once

#include "record.h"

// A quarter of the slots always turn over, so that history goes on beside a long queue.
static inline bool hg_slots_admit(struct hg_slot_cursor *cursor, uint32_t capacity) {
    if (HG_ADD(cursor->in_flight, 1) <= capacity - capacity / 4)
        return true;
    HG_ADD(cursor->in_flight, -1);
    return false;
}

static inline uint32_t hg_slots_next(struct hg_slot_cursor *cursor, uint32_t capacity) {
    uint64_t turn = HG_ADD(cursor->next, 1) - 1;
    return (uint32_t)(capacity & (capacity - 1) ? turn % capacity : turn & (capacity - 1));
}

// Fills a record from the byte `from` on. Readers may look meanwhile, and tell by its start.
// In pieces, because a call to memcpy would be seen by the sanitizer.
__attribute__((no_sanitize("thread"))) static inline void
hg_slots_fill(void *record, const void *model, size_t from, size_t size) {
    enum {
        PIECE = 16
    };
#pragma GCC unroll 8
    for (size_t at = from; at < size - PIECE; at += PIECE)
        __builtin_memcpy((char *)record + at, (const char *)model + at, PIECE);
    __builtin_memcpy((char *)record + size - PIECE, (const char *)model + size - PIECE, PIECE);
}

// Fills a record that begins with its id, and publishes it.
static inline hg_ref hg_slots_publish(void *record, const void *model, size_t size, uint64_t id,
                                      uint32_t slot) {
    hg_slots_fill(record, model, sizeof id, size);
    HG_STORE(*(uint64_t *)record, id);
    return id << HG_SLOT_BITS | slot;
}
