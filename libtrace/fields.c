#include "fields.h"

#include <inttypes.h>
#include <json-c/json.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void hg_record_clear(const struct hg_layout *layout, void *record) {
    memset(record, 0, layout->record_size);
    for (size_t i = 0; i < layout->count; i++)
        if (hg_field_absent(&layout->fields[i]))
            hg_field_set(&layout->fields[i], record, hg_field_absent(&layout->fields[i]));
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
