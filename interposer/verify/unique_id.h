// The id of a shadow rides in the half of the job's unique id that NCCL leaves empty. The job thus
// hands it to all ranks itself, and nothing is added to the traffic on its communicators.
#pragma once

#include "nccl.h"

#include <stdbool.h>

// A failure costs a warning, and leaves the id as it is.
void hg_stow_shadow_id(ncclUniqueId *id);

// False, after a warning, if there is none.
bool hg_take_shadow_id(const ncclUniqueId *id, ncclUniqueId *shadow_id);

// For ranks that are all in this process. False after a warning.
bool hg_make_shadow_id(ncclUniqueId *shadow_id);
