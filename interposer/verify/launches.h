// Follows a thread's calls into launches, and takes copies round each. A launch is an outermost
// group, or a call outside any.
#pragma once

#include "shadow.h"

// Round the library's part in a collective, send or receive. The second returns `result`.
void hg_operation_begin(const void *send, void *recv, ncclRedOp_t op, ncclComm_t comm);
ncclResult_t hg_operation_end(ncclResult_t result);

ncclResult_t hg_group_start(void);
ncclResult_t hg_group_end(void);
ncclResult_t hg_group_simulate_end(ncclSimInfo_t *info);

// Closes and releases it, once the open group, if any, has been launched.
void hg_close_after_launch(struct hg_shadow *shadow);
