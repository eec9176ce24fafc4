// One fuzzer input holds several files, each after a line "==> name <==" as `tail` prints it, so
// that it can be a whole job's evidence.
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

struct part {
    char name[64]; // safe to create within a folder
    const uint8_t *bytes;
    size_t size;
};

enum {
    MAX_PARTS = 32
};

// Gives their number. What comes before the first heading is a file too.
size_t split_bundle(const uint8_t *bytes, size_t size, struct part parts[MAX_PARTS]);

// This process's own folder of that name, which is made in $TMPDIR and removed at exit.
void scratch_folder(const char *name, char folder[PATH_MAX]);
void write_part(const char *folder, const struct part *part);
void empty_folder(const char *folder);
