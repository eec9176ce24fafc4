// One rank's part in a launch.
#pragma once

#include "gpu/gpu.h"
#include "proxy/plan.h"

struct seat {
    struct gpu *gpu;
    const struct task *task; // a collective, or the first of a group's sends and receives
    struct signature call;   // of a collective
    void *stream;
    uint64_t capture; // its id, or 0
    bool is_guest;    // its thread sleeps while another launches for it
};
