// The JSON name and form of each field of each record. The dump's writer and reader share these
// tables, so they cannot drift apart.
#pragma once

#include "records.h"

struct json_object;

enum hg_form {
    HG_FORM_NUMBER, // unsigned; left out when 0
    HG_FORM_RISING, // the same, but a column holds each value's difference from the last
    HG_FORM_INDEX,  // int32_t; left out when -1
    HG_FORM_FLAG,   // left out when false
    HG_FORM_HEX,    // 64 bits as a string, since JSON numbers lose them; left out when 0
    HG_FORM_HASH,   // the same, and never in a column
    HG_FORM_NAME,   // an enumeration
    HG_FORM_DETAIL, // an enumeration that is left out when 0
    HG_FORM_TEXT,   // left out when empty
};

struct hg_field {
    const char *name;
    enum hg_form form;
    uint16_t offset;
    uint16_t size;
    const struct hg_names *names;
};

struct hg_layout {
    const struct hg_field *fields;
    size_t count;
    size_t record_size;
};

extern const struct hg_layout hg_process_layout, hg_comm_layout, hg_peer_layout, hg_op_layout,
    hg_proxy_layout, hg_site_layout, hg_tally_layout;

// One record as an object. NULL if memory ran out.
struct json_object *hg_record_to_json(const struct hg_layout *layout, const void *record);
// Sets every field of the layout. A value of the wrong form reads as if it were left out.
void hg_record_from_json(const struct hg_layout *layout, struct json_object *json, void *record);

// One field of many records as an array, which compresses far better than objects do.
// NULL if the field has no column or holds nothing in any record.
struct json_object *hg_column_to_json(const struct hg_layout *layout, const struct hg_field *field,
                                      const void *records, size_t count);
void hg_columns_from_json(const struct hg_layout *layout, struct json_object *columns,
                          void *records, size_t count);

struct json_object *hg_hex_to_json(uint64_t value);
uint64_t hg_hex_from_json(struct json_object *json);
