#pragma once

#include "nccl.h"

// Like NCCL, give each function a second name that tools can call past an interposer.
#define EXPORT_ALIAS(function)                                                                     \
    extern __typeof__(function) p##function __attribute__((alias(#function), visibility("defaul"   \
                                                                                        "t")))
