#include "printer.h"

#include <json-c/json.h>
#include <stdio.h>
#include <string.h>

static void flush(struct hg_printer *out) {
    out->text[out->used] = '\0';
    hg_dump_file_put(out->file, out->text);
    out->used = 0;
}

// For pieces that are far shorter than the buffer.
static inline void put(struct hg_printer *out, const char *text, size_t length) {
    if (out->used + length >= sizeof out->text)
        flush(out);
    memcpy(out->text + out->used, text, length);
    out->used += length;
}

static void put_word(struct hg_printer *out, const char *word) {
    put(out, word, strlen(word));
}

static void put_string(struct hg_printer *out, const char *text) {
    put(out, "\"", 1);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            put(out, "\\", 1);
        put(out, text, 1);
    }
    put(out, "\"", 1);
}

static void put_digits(struct hg_printer *out, uint64_t value) {
    char digits[20], *first = digits + sizeof digits;
    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    put(out, first, (size_t)(digits + sizeof digits - first));
}

static void put_hex(struct hg_printer *out, uint64_t value) {
    char text[] = "\"0000000000000000\"";
    for (char *digit = &text[sizeof text - 3]; value; value >>= 4)
        *digit-- = "0123456789abcdef"[value & 0xf];
    put(out, text, sizeof text - 1);
}

static void begin_value(struct hg_printer *out, const char *key) {
    if (out->needs_comma)
        put(out, ",", 1);
    out->needs_comma = true;
    if (key) {
        put_string(out, key);
        put(out, ":", 1);
    }
}

void hg_print_open(struct hg_printer *out, const char *key, char bracket) {
    begin_value(out, key);
    put(out, &bracket, 1);
    out->needs_comma = false;
}

void hg_print_close(struct hg_printer *out, char bracket) {
    put(out, &bracket, 1);
    out->needs_comma = true;
}

void hg_print_line_end(struct hg_printer *out, const char *ending) {
    put_word(out, ending);
    out->needs_comma = false;
    flush(out);
}

void hg_print_number(struct hg_printer *out, const char *key, uint64_t value) {
    begin_value(out, key);
    put_digits(out, value);
}

void hg_print_hex(struct hg_printer *out, const char *key, uint64_t value) {
    begin_value(out, key);
    put_hex(out, value);
}

void hg_print_text(struct hg_printer *out, const char *key, const char *text) {
    begin_value(out, key);
    put_string(out, text);
}

void hg_print_json(struct hg_printer *out, const char *key, struct json_object *json) {
    const int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
    begin_value(out, key);
    flush(out);
    hg_dump_file_put(out->file, json_object_to_json_string_ext(json, flags));
}

static void print_value(struct hg_printer *out, const char *key, const struct hg_field *field,
                        uint64_t value) {
    begin_value(out, key);
    switch (field->form) {
    case HG_FORM_NUMBER: put_digits(out, value); break;
    case HG_FORM_FLAG: put_word(out, value ? "true" : "false"); break;
    case HG_FORM_HEX:
    case HG_FORM_HASH: put_hex(out, value); break;
    case HG_FORM_NAME:
    case HG_FORM_DETAIL: put_string(out, hg_name(field->names, (unsigned)value)); break;
    default:
        if ((int64_t)value < 0)
            put(out, "-", 1);
        put_digits(out, (int64_t)value < 0 ? -value : value);
    }
}

// A ring from another process may hold anything, an unterminated string included.
static void print_text_field(struct hg_printer *out, const struct hg_field *field,
                             const void *record) {
    char text[256];
    snprintf(text, sizeof text, "%.*s", field->size - 1, (const char *)record + field->offset);
    HG_SET_TEXT(text, text);
    if (text[0])
        hg_print_text(out, field->name, text);
}

static bool is_stated(const struct hg_field *field, const void *record) {
    return field->form == HG_FORM_NAME || hg_field_get(field, record) != hg_field_absent(field);
}

void hg_print_record(struct hg_printer *out, const char *key, const struct hg_layout *layout,
                     const void *record) {
    hg_print_open(out, key, '{');
    for (size_t i = 0; i < layout->count; i++) {
        const struct hg_field *field = &layout->fields[i];
        if (field->form == HG_FORM_TEXT)
            print_text_field(out, field, record);
        else if (is_stated(field, record))
            print_value(out, field->name, field, hg_field_get(field, record));
    }
    hg_print_close(out, '}');
}

void hg_print_records(struct hg_printer *out, const char *key, const struct hg_layout *layout,
                      const void *records, size_t count) {
    hg_print_open(out, key, '[');
    for (size_t i = 0; i < count; i++)
        hg_print_record(out, NULL, layout, (const char *)records + i * layout->record_size);
    hg_print_close(out, ']');
}

static void print_column(struct hg_printer *out, const struct hg_field *field, const char *records,
                         size_t count, size_t record_size) {
    bool used = field->form == HG_FORM_NAME;
    for (size_t i = 0; !used && i < count; i++)
        used = is_stated(field, records + i * record_size);
    if (!used)
        return;
    hg_print_open(out, field->name, '[');
    uint64_t base = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t value = hg_field_get(field, records + i * record_size);
        if (field->form != HG_FORM_RISING) {
            print_value(out, NULL, field, value);
        } else if (value) {
            print_value(out, NULL, field, value - base);
            base = value;
        } else { // so that a gap costs no large differences
            begin_value(out, NULL);
            put_word(out, "null");
        }
    }
    hg_print_close(out, ']');
}

void hg_print_columns(struct hg_printer *out, const char *key, const struct hg_layout *layout,
                      const void *records, size_t count) {
    hg_print_open(out, key, '{');
    hg_print_number(out, "length", count);
    for (size_t i = 0; i < layout->count; i++)
        if (hg_field_has_column(&layout->fields[i]))
            print_column(out, &layout->fields[i], records, count, layout->record_size);
    hg_print_close(out, '}');
}
