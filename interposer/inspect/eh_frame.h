// Looks up in a module's .eh_frame how to get from a frame to its caller.
#pragma once

#include "capture.h"
#include "modules.h"

// Where the caller's value of a register is. The CFA is the stack pointer before the call.
struct hg_rule {
    enum hg_rule_kind {
        HG_UNCHANGED,
        HG_UNDEFINED,
        HG_AT_CFA_OFFSET,
        HG_IS_CFA_OFFSET,
        HG_IN_REGISTER,
        HG_AT_EXPRESSION, // the operand is the address of the expression's length
        HG_IS_EXPRESSION,
    } kind;
    uint64_t operand;
};

struct hg_frame_rules {
    uintptr_t function_start, function_end;
    bool is_signal_frame;
    uintptr_t cfa_expression; // if not 0, it replaces the register and offset
    uint64_t cfa_register, cfa_offset;
    uintptr_t cfa_register_since; // the instruction from which that register holds the CFA
    struct hg_rule of[HG_REGISTERS];
};

// False if the module has no usable unwind data for the address.
bool hg_frame_rules_at(const struct hg_module *module, struct hg_peek *peek, uintptr_t address,
                       struct hg_frame_rules *rules);
