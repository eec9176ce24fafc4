// Keeps bytes that may be needed again in one temporary file, which has no name and so is gone with
// the last copy, or with the process. Any thread may use it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hg_copy {
    uint64_t offset;
    size_t size; // 0 if there is none
};

// False if TMPDIR has no room for it.
bool hg_copy_make(struct hg_copy *copy, const char *bytes, size_t size);
// Gives how much it read: 0 at the end, and on a failure.
size_t hg_copy_read(const struct hg_copy *copy, uint64_t from, char *to, size_t size);
void hg_copy_release(struct hg_copy *copy);
