#include "fields.h"

#include "text.h"

#include <inttypes.h>
#include <json-c/json.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t get(const struct hg_field *field, const void *record) {
    const void *place = (const char *)record + field->offset;
    switch (field->size) {
    case sizeof(uint8_t): return *(const uint8_t *)place;
    case sizeof(uint32_t):
        return field->form == HG_FORM_INDEX ? (uint64_t)(int64_t) * (const int32_t *)place
                                            : *(const uint32_t *)place;
    default: return *(const uint64_t *)place;
    }
}

static void set(const struct hg_field *field, void *record, uint64_t value) {
    void *place = (char *)record + field->offset;
    switch (field->size) {
    case sizeof(uint8_t): *(uint8_t *)place = (uint8_t)value; break;
    case sizeof(uint32_t): *(uint32_t *)place = (uint32_t)value; break;
    default: *(uint64_t *)place = value;
    }
}

static uint64_t absent_value(const struct hg_field *field) {
    return field->form == HG_FORM_INDEX ? UINT64_MAX : 0;
}

struct json_object *hg_hex_to_json(uint64_t value) {
    char text[17];
    snprintf(text, sizeof text, "%016" PRIx64, value);
    return json_object_new_string(text);
}

uint64_t hg_hex_from_json(struct json_object *json) {
    return json_object_is_type(json, json_type_string)
               ? strtoull(json_object_get_string(json), NULL, 16)
               : 0;
}

static struct json_object *encode(const struct hg_field *field, uint64_t value) {
    switch (field->form) {
    case HG_FORM_NUMBER: return json_object_new_uint64(value);
    case HG_FORM_FLAG: return json_object_new_boolean(value != 0);
    case HG_FORM_HEX:
    case HG_FORM_HASH: return hg_hex_to_json(value);
    case HG_FORM_NAME:
    case HG_FORM_DETAIL: return json_object_new_string(hg_name(field->names, (unsigned)value));
    default: return json_object_new_int64((int64_t)value);
    }
}

static uint64_t decode(const struct hg_field *field, struct json_object *json) {
    switch (field->form) {
    case HG_FORM_FLAG: return json_object_get_boolean(json) != 0;
    case HG_FORM_HEX:
    case HG_FORM_HASH: return hg_hex_from_json(json);
    case HG_FORM_NAME:
    case HG_FORM_DETAIL: {
        bool is_text = json_object_is_type(json, json_type_string);
        int value = is_text ? hg_value(field->names, json_object_get_string(json)) : 0;
        return value < 0 ? 0 : (uint64_t)value;
    }
    default:
        if (!json_object_is_type(json, json_type_int))
            return absent_value(field);
        return field->form == HG_FORM_NUMBER ? json_object_get_uint64(json)
                                             : (uint64_t)json_object_get_int64(json);
    }
}

// A ring from another process may hold anything, an unterminated string included.
static struct json_object *encode_text(const struct hg_field *field, const void *record) {
    char text[256];
    snprintf(text, sizeof text, "%.*s", field->size - 1, (const char *)record + field->offset);
    HG_SET_TEXT(text, text);
    return text[0] ? json_object_new_string(text) : NULL;
}

struct json_object *hg_record_to_json(const struct hg_layout *layout, const void *record) {
    struct json_object *json = json_object_new_object();
    for (size_t i = 0; json && i < layout->count; i++) {
        const struct hg_field *field = &layout->fields[i];
        struct json_object *value = NULL;
        if (field->form == HG_FORM_TEXT)
            value = encode_text(field, record);
        else if (field->form == HG_FORM_NAME || get(field, record) != absent_value(field))
            value = encode(field, get(field, record));
        // The name of the "constant key" option differs between versions of json-c.
        const unsigned constant_new_key = JSON_C_OBJECT_ADD_KEY_IS_NEW | 1U << 2;
        if (value)
            json_object_object_add_ex(json, field->name, value, constant_new_key);
    }
    return json;
}

void hg_record_from_json(const struct hg_layout *layout, struct json_object *json, void *record) {
    for (size_t i = 0; i < layout->count; i++) {
        const struct hg_field *field = &layout->fields[i];
        struct json_object *value = json_object_object_get(json, field->name);
        if (field->form == HG_FORM_TEXT)
            hg_copy_text((char *)record + field->offset, field->size,
                         json_object_get_string(value));
        else
            set(field, record, decode(field, value));
    }
}

static bool has_column(const struct hg_field *field) {
    return field->form != HG_FORM_TEXT && field->form != HG_FORM_HASH;
}

struct json_object *hg_column_to_json(const struct hg_layout *layout, const struct hg_field *field,
                                      const void *records, size_t count) {
    const char *first = records;
    bool used = field->form == HG_FORM_NAME;
    for (size_t i = 0; has_column(field) && !used && i < count; i++)
        used = get(field, first + i * layout->record_size) != absent_value(field);
    struct json_object *column = used ? json_object_new_array_ext((int)count + 1) : NULL;
    struct json_object *cell = NULL;
    uint64_t base = 0, cell_value = 0;
    for (size_t i = 0; column && i < count; i++) {
        uint64_t value = get(field, first + i * layout->record_size);
        if (field->form == HG_FORM_RISING && !value) {
            json_object_array_add(column, NULL); // null, so that a gap costs no large differences
            continue;
        }
        if (field->form == HG_FORM_RISING) {
            value -= base;
            base += value;
        }
        // Most columns repeat themselves, and sharing a cell is cheaper than making one.
        cell = cell && value == cell_value ? json_object_get(cell) : encode(field, value);
        cell_value = value;
        json_object_array_add(column, cell);
    }
    return column;
}

void hg_columns_from_json(const struct hg_layout *layout, struct json_object *columns,
                          void *records, size_t count) {
    for (size_t f = 0; f < layout->count; f++) {
        const struct hg_field *field = &layout->fields[f];
        struct json_object *column = json_object_object_get(columns, field->name);
        bool present = json_object_is_type(column, json_type_array);
        uint64_t base = 0;
        for (size_t i = 0; has_column(field) && i < count; i++) {
            struct json_object *cell = present ? json_object_array_get_idx(column, i) : NULL;
            uint64_t value = decode(field, cell);
            if (field->form == HG_FORM_RISING && cell)
                value = base += value;
            set(field, (char *)records + i * layout->record_size, value);
        }
    }
}
