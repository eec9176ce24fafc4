// Spells values and records as JSON into a dump's file, with no allocation. `key` is NULL for an
// item of a list. Commas are put in where they belong.
#pragma once

#include "dump_file.h"
#include "fields.h"

struct hg_printer {
    struct hg_dump_file *file;
    bool needs_comma;
    size_t used;
    char text[2048];
};

void hg_print_open(struct hg_printer *out, const char *key, char bracket);
void hg_print_close(struct hg_printer *out, char bracket);
// Adds `ending` as it is, and hands all that was printed to the file.
void hg_print_line_end(struct hg_printer *out, const char *ending);

void hg_print_number(struct hg_printer *out, const char *key, uint64_t value);
void hg_print_hex(struct hg_printer *out, const char *key, uint64_t value);
// The text and its key must be printable, as hg_copy_text leaves them.
void hg_print_text(struct hg_printer *out, const char *key, const char *text);
void hg_print_json(struct hg_printer *out, const char *key, struct json_object *json);

void hg_print_record(struct hg_printer *out, const char *key, const struct hg_layout *layout,
                     const void *record);
void hg_print_records(struct hg_printer *out, const char *key, const struct hg_layout *layout,
                      const void *records, size_t count);
// A list for each field that holds anything, which compresses far better than objects do.
void hg_print_columns(struct hg_printer *out, const char *key, const struct hg_layout *layout,
                      const void *records, size_t count);
