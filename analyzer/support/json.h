// Reading JSON that other people wrote: a missing or mistyped value is an empty one.
#pragma once

#include <json-c/json.h>
#include <stdint.h>

static inline struct json_object *hg_json_get(struct json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

static inline size_t hg_json_length(struct json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

static inline struct json_object *hg_json_at(struct json_object *array, size_t index) {
    return index < hg_json_length(array) ? json_object_array_get_idx(array, index) : NULL;
}

static inline const char *hg_json_text(struct json_object *object, const char *key) {
    struct json_object *value = hg_json_get(object, key);
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

static inline uint64_t hg_json_number(struct json_object *object, const char *key) {
    return json_object_get_uint64(hg_json_get(object, key));
}

// Stops at the end, and at a null.
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is being declared
#define HG_EACH_JSON(item, array)                                                                  \
    for (struct json_object *item##_list = (array), *item = hg_json_at(item##_list, 0),            \
                            *item##_at = NULL;                                                     \
         item; item##_at = (void *)((uintptr_t)item##_at + 1),                                     \
                            item = hg_json_at(item##_list, (uintptr_t)item##_at))
// NOLINTEND(bugprone-macro-parentheses)
