#include "json_build.h"

#include <stdarg.h>
#include <stdio.h>

#include "utf8.h"

enum {
    MAX_TEXT = 512,
    MAX_NOTES = 16
};

static struct json_object *new_text(const char *text) {
    char clean[MAX_TEXT];
    hg_text_head(clean, sizeof clean, text);
    return json_object_new_string(clean);
}

void hg_put(struct json_object *object, const char *key, struct json_object *value) {
    if (value && (!object || json_object_object_add(object, key, value) != 0))
        json_object_put(value);
}

void hg_append(struct json_object *array, struct json_object *value) {
    if (value && (!array || json_object_array_add(array, value) != 0))
        json_object_put(value);
}

void hg_put_number(struct json_object *object, const char *key, uint64_t number) {
    hg_put(object, key, json_object_new_int64(number > INT64_MAX ? INT64_MAX : (int64_t)number));
}

void hg_put_text(struct json_object *object, const char *key, const char *text) {
    if (text && text[0])
        hg_put(object, key, new_text(text));
}

void hg_note(struct json_object *notes, const char *format, ...) {
    if (!notes || json_object_array_length(notes) >= MAX_NOTES)
        return;
    char text[MAX_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    hg_append(notes, new_text(text));
}
