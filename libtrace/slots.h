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

// The slot to try. It follows from the id, since atomic additions are most of a record's cost.
static inline uint32_t hg_slots_turn(const struct hg_slot_cursor *cursor, uint64_t id,
                                     uint32_t capacity) {
    uint64_t turn = id - 1 + HG_LOAD(cursor->lead);
    return (uint32_t)(capacity & (capacity - 1) ? turn % capacity : turn & (capacity - 1));
}

// Whether a slot with the id `old` may be taken on the turn of `id`, once its record has ended.
// A writer that was held up can come to a newer record, or to HG_ID_BUSY.
static inline bool hg_slots_is_older(uint64_t old, uint64_t id) {
    return old < id;
}

// Gives the id whose turn to try next: the latest, since others may have gone on meanwhile.
static inline uint64_t hg_slots_pass_over(struct hg_slot_cursor *cursor, const uint64_t *latest) {
    HG_ADD(cursor->lead, 1);
    return HG_LOAD(*latest);
}

// For an id that gets no slot, so that the oldest record is still the next to go.
static inline void hg_slots_yield_turn(struct hg_slot_cursor *cursor) {
    HG_ADD(cursor->lead, -1);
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
