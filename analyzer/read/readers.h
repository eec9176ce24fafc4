// Finds the evidence in files and folders. A file's content picks its reader, never its name.
#pragma once

#include "input.h"
#include "model/evidence.h"

struct hg_reader {
    // Looks at the part that opening has read.
    bool (*recognizes)(const struct hg_input *input);
    // Adds what the file holds. Runs on several threads at once, each with its own dossier.
    bool (*read)(struct hg_input *input, struct hg_dossier *dossier, struct hg_error *error);
};

extern const struct hg_reader hg_dump_reader;

// Folders are searched in depth, and their unrelated files passed over. Whatever else cannot be
// used is named in the dossier's problems.
void hg_read_paths(char *const *paths, size_t count, struct hg_dossier *dossier);
