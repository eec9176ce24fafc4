// Shadows use the job's table of descriptors, so they keep to a share of it.
#pragma once

#include <stdbool.h>

// Before the job's library runs. NCCL raises the limit on some ranks only, and all must judge
// alike.
void hg_descriptors_note_limit(void);

// Each is about a shadow of `size` members. The first two warn when they say no.
bool hg_descriptors_could_suffice(int size);
bool hg_descriptors_reserve(int size);
void hg_descriptors_release(int size);
