// Remembers what each PreMulSum multiplies by, which the library will not tell again.
#pragma once

#include "check.h"

// Fills in the check's scalar or its address. False if the operator is not known.
bool hg_find_scalar(ncclComm_t comm, ncclRedOp_t op, struct hg_check *check);

void hg_forget_scalars(ncclComm_t comm);
