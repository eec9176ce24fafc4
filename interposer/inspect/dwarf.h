// Reads the numbers that unwind tables are made of.
#pragma once

#include "peek.h"

// After a failed read every value is 0, so callers check `failed` once.
struct hg_dwarf {
    struct hg_peek *peek;
    uintptr_t at;
    bool failed;
};

uint64_t hg_dwarf_unsigned(struct hg_dwarf *reader, size_t size);
int64_t hg_dwarf_signed(struct hg_dwarf *reader, size_t size);
uint64_t hg_dwarf_uleb(struct hg_dwarf *reader);
int64_t hg_dwarf_sleb(struct hg_dwarf *reader);
// `encoding` is a DW_EH_PE_* value. Indirect pointers are not followed.
uintptr_t hg_dwarf_pointer(struct hg_dwarf *reader, unsigned encoding);
