// The folder that holds one user's rings on this node.
#pragma once

#include "ring.h"
#include "settings.h"

// Creates it if need be. Refuses one that is a link, or that another user owns or can write.
bool hg_ring_folder(const struct hg_settings *settings, char folder[PATH_MAX],
                    struct hg_error *error);

// A name for this process's ring that no other process has, in any pid namespace.
void hg_ring_new_path(const char *folder, char path[PATH_MAX]);

// Opens each ring in the folder in turn, except the one at `own_path`, which may be NULL.
// Rings that cannot be read are passed over, with a warning if `warn` is set. Those that a killed
// process never finished making are removed.
void hg_each_ring(const char *folder, const char *own_path, bool warn,
                  void (*visit)(struct hg_ring *ring, void *context), void *context);
