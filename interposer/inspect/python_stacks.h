// The Python stacks of all threads, read while they run.
#pragma once

#include <sys/types.h>

#include "json_build.h"
#include "peek.h"

// Calls `visit` for each thread that is running Python code, and hands it the array of frames.
void hg_python_stacks(struct hg_peek *peek, struct json_object *notes,
                      void (*visit)(pid_t tid, struct json_object *frames, void *context),
                      void *context);
