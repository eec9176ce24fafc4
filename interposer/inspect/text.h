// Turns foreign bytes into valid UTF-8 of a bounded size.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

// Both replace each invalid byte with '?', cut between characters, and terminate `into`.
void hg_text_head(char *into, size_t size, const char *text);
void hg_text_tail(char *into, size_t size, const char *text);

static inline bool hg_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline const char *hg_basename(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
