// A zstd file that appears whole or not at all.
#pragma once

#include "text.h"

#include <limits.h>
#include <stdint.h>
#include <zstd.h>

struct hg_dump_file {
    ZSTD_CCtx *compressor;
    int fd;
    int failure; // the first errno; later writes do nothing
    char temporary[PATH_MAX];
};

// Tells this thread's drafts from everyone else's. Never 0.
uint64_t hg_drafter(void);
// The hidden name under which `drafter` writes any dump of the process that `dump_path` is of.
void hg_draft_path(const char *dump_path, uint64_t drafter, char path[PATH_MAX]);

bool hg_dump_file_open(struct hg_dump_file *file, const char *path, struct hg_error *error);
// NULL stands for text that could not be made for lack of memory.
void hg_dump_file_put(struct hg_dump_file *file, const char *text);
void hg_dump_file_end_frame(struct hg_dump_file *file);
// Renames it to `path` if all went well, and removes it if not.
bool hg_dump_file_close(struct hg_dump_file *file, const char *path, struct hg_error *error);
