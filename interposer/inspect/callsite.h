// Where the calling thread is in the user's program.
#pragma once

#include <stdint.h>

struct hg_place {
    char file[152];    // a Python file, or the module of a native caller; long paths keep their end
    char function[64]; // empty if unknown
    uint32_t line;     // 0 for a native caller
    uint64_t offset;   // of a native caller in its module, else 0
};

// Identifies, within this process, the innermost Python frame of the calling thread that is the
// user's and not a framework's wrapper. With no Python frame it identifies `return_address`.
// Never 0. Runs on every NCCL call, with or without the GIL: no lock, allocation or system call.
uint64_t hg_callsite_key(const void *return_address);

// Spells out the same place. Slower: call it once per key.
void hg_callsite_describe(const void *return_address, struct hg_place *place);
