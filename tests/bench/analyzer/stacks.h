// The threads of a PyTorch process, about as many and as deep as in tests/gpu/fixtures.
#pragma once

#include <stdbool.h>

#define PACKAGES "/venv/lib/python3.12/site-packages/"

int pid_of(int local_rank);
// The main thread waits either for data or for its GPU. The caller owns the result.
struct json_object *stacks_of(int local_rank, bool awaits_data);
