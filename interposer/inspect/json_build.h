// Builds the inspection's JSON. When memory runs out these drop the value, where json-c would
// abort.
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    HG_MAX_FRAMES = 64
};

// These two take over the reference to `value`.
void hg_put(struct json_object *object, const char *key, struct json_object *value);
void hg_append(struct json_object *array, struct json_object *value);

void hg_put_number(struct json_object *object, const char *key, uint64_t number);
// Makes the text valid UTF-8, and leaves the key out if it is empty.
void hg_put_text(struct json_object *object, const char *key, const char *text);

// Records why some evidence could not be had.
__attribute__((format(printf, 2, 3))) void hg_note(struct json_object *notes, const char *format,
                                                   ...);
