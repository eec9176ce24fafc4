// The tree that pickles and other tools' JSON are both parsed into, so that one reader serves both.
// As with support/json.h, a missing or mistyped value is an empty one.
#pragma once

#include "input.h"

enum hg_datum_type {
    HG_NOTHING,
    HG_NUMBER, // booleans too
    HG_REAL,
    HG_TEXT,
    HG_LIST,
    HG_DICT, // its items are key, value, key, value
};

struct hg_datum {
    enum hg_datum_type type;
    uint32_t count; // of items, or bytes of text
    union {
        int64_t number;
        double real;
        const char *text;
        struct hg_datum **items;
    };
};

// Owns every datum of a parse.
struct hg_arena {
    struct hg_arena_block *blocks;
    char *next;
    size_t left;
};

void *hg_arena_take(struct hg_arena *arena, size_t size);
void hg_arena_free(struct hg_arena *arena);

struct hg_datum *hg_datum_new(struct hg_arena *arena, struct hg_datum model);
struct hg_datum *hg_datum_new_text(struct hg_arena *arena, const char *text, size_t size);
void hg_datum_extend(struct hg_arena *arena, struct hg_datum *container,
                     struct hg_datum *const *items, size_t count);

const struct hg_datum *hg_datum_get(const struct hg_datum *dict, const char *key);
// Of a list, or of a dict's values.
size_t hg_datum_length(const struct hg_datum *datum);
const struct hg_datum *hg_datum_at(const struct hg_datum *datum, size_t index);
const struct hg_datum *hg_datum_key_at(const struct hg_datum *dict, size_t index);
const char *hg_datum_text(const struct hg_datum *datum);
// Text that is a decimal number counts as that number.
int64_t hg_datum_number(const struct hg_datum *datum, int64_t otherwise);

static inline const char *hg_text_of(const struct hg_datum *dict, const char *key) {
    return hg_datum_text(hg_datum_get(dict, key));
}

// 0 if it is missing or negative.
static inline uint64_t hg_count_of(const struct hg_datum *dict, const char *key) {
    int64_t number = hg_datum_number(hg_datum_get(dict, key), 0);
    return number < 0 ? 0 : (uint64_t)number;
}

// Builds plain data and nothing else: an opcode that would import or call is refused by name.
const struct hg_datum *hg_parse_pickle(struct hg_arena *arena, const char *bytes, size_t size,
                                       struct hg_error *error);

// Parses the value at `*at` in a text that ends with NUL, and moves past it. Forgives missing and
// extra commas, as NCCL writes them.
const struct hg_datum *hg_parse_loose_json(struct hg_arena *arena, const char *text, size_t *at,
                                           struct hg_error *error);

// Whether some line so far begins an object or an array of them.
bool hg_looks_like_json(const struct hg_input *input);
// All the values in a file, as a list. Lines between them are passed over. NULL if one is damaged.
const struct hg_datum *hg_parse_json_file(struct hg_arena *arena, struct hg_input *input,
                                          struct hg_error *error);
