// The native stacks of many threads, sleeping or running.
#pragma once

#include <sys/types.h>

#include "json_build.h"
#include "peek.h"

struct hg_native_stack {
    pid_t tid;
    struct json_object *frames; // the result, or NULL
};

void hg_native_stacks(struct hg_peek *peek, struct hg_native_stack *stacks, size_t count,
                      struct json_object *notes);
