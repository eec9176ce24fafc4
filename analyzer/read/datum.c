#include "datum.h"

#include "support/containers.h"

#include <string.h>

enum {
    BLOCK_BYTES = 64 << 10
};

struct hg_arena_block {
    struct hg_arena_block *previous;
};

void *hg_arena_take(struct hg_arena *arena, size_t size) {
    size = (size + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
    if (size > arena->left) {
        arena->left = HG_MAX(size, BLOCK_BYTES);
        struct hg_arena_block *block = hg_must(malloc(sizeof(uint64_t) + arena->left));
        block->previous = arena->blocks;
        arena->blocks = block;
        arena->next = (char *)block + sizeof(uint64_t);
    }
    arena->left -= size;
    arena->next += size;
    return arena->next - size;
}

void hg_arena_free(struct hg_arena *arena) {
    while (arena->blocks) {
        struct hg_arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        free(block);
    }
    *arena = (struct hg_arena){0};
}

struct hg_datum *hg_datum_new(struct hg_arena *arena, struct hg_datum model) {
    struct hg_datum *datum = hg_arena_take(arena, sizeof model);
    *datum = model;
    return datum;
}

struct hg_datum *hg_datum_new_text(struct hg_arena *arena, const char *text, size_t size) {
    char *copy = memcpy(hg_arena_take(arena, size + 1), text, size);
    copy[size] = '\0';
    return hg_datum_new(arena, (struct hg_datum){HG_TEXT, (uint32_t)size, .text = copy});
}

// A container's room follows from its count, so a datum need not store it.
static size_t room_for(size_t count) {
    size_t room = count > 0;
    while (room < count)
        room *= 2;
    return room;
}

void hg_datum_extend(struct hg_arena *arena, struct hg_datum *container,
                     struct hg_datum *const *items, size_t count) {
    size_t total = container->count + count;
    if (total > room_for(container->count)) {
        struct hg_datum **larger = hg_arena_take(arena, room_for(total) * sizeof *items);
        if (container->count)
            memcpy(larger, container->items, container->count * sizeof *items);
        container->items = larger;
    }
    if (count)
        memcpy(container->items + container->count, items, count * sizeof *items);
    container->count = (uint32_t)total;
}

static bool is(const struct hg_datum *datum, enum hg_datum_type type) {
    return datum && datum->type == type;
}

const struct hg_datum *hg_datum_get(const struct hg_datum *dict, const char *key) {
    size_t length = strlen(key);
    for (size_t i = 0; is(dict, HG_DICT) && i + 1 < dict->count; i += 2) {
        const struct hg_datum *name = dict->items[i];
        if (name->count == length && name->type == HG_TEXT && memcmp(name->text, key, length) == 0)
            return dict->items[i + 1];
    }
    return NULL;
}

size_t hg_datum_length(const struct hg_datum *datum) {
    return is(datum, HG_LIST) ? datum->count : is(datum, HG_DICT) ? datum->count / 2 : 0;
}

const struct hg_datum *hg_datum_at(const struct hg_datum *datum, size_t index) {
    if (index >= hg_datum_length(datum))
        return NULL;
    return datum->items[datum->type == HG_DICT ? 2 * index + 1 : index];
}

const struct hg_datum *hg_datum_key_at(const struct hg_datum *dict, size_t index) {
    return is(dict, HG_DICT) && index < dict->count / 2 ? dict->items[2 * index] : NULL;
}

const char *hg_datum_text(const struct hg_datum *datum) {
    return is(datum, HG_TEXT) ? datum->text : "";
}

int64_t hg_datum_number(const struct hg_datum *datum, int64_t otherwise) {
    long number;
    if (is(datum, HG_NUMBER))
        return datum->number;
    if (is(datum, HG_REAL)) // tools that hold numbers as doubles write large ones so
        return datum->real > -9e18 && datum->real < 9e18 ? (int64_t)datum->real : otherwise;
    return is(datum, HG_TEXT) && hg_parse_int(datum->text, LONG_MIN, LONG_MAX, &number) ? number
                                                                                        : otherwise;
}
