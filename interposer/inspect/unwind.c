// The unwind tables decide each step that they can. They cannot where a module has none, or where
// they need the frame pointer, which the kernel does not tell for a sleeping thread. Then the
// return address has to be found on the stack, among the stale ones of calls that have returned.
// A made-up frame could name the wrong cause, so in doubt a real one is skipped instead.
#include "unwind.h"

#include "x86_code.h"

enum {
    WORD = 8,
    CALL_ALIGNMENT = 16,
    SCAN_LIMIT = 128 * 1024,
    TRIAL_STEPS = 6,
    STRICT_TRIAL_STEPS = 2,
    LARGEST_FUNCTION = 64 * 1024,
};

static bool rules_at(const struct hg_unwinder *unwinder, uintptr_t address,
                     struct hg_frame_rules *rules) {
    const struct hg_module *module = hg_module_at(unwinder->modules, address);
    return module && hg_frame_rules_at(module, unwinder->peek, address, rules);
}

static bool follows_call(const struct hg_unwinder *unwinder, const struct hg_frame *caller) {
    uintptr_t target;
    return (caller->has_rules && caller->rules.is_signal_frame) ||
           hg_call_before(unwinder->peek, caller->address + 1, &target) != HG_NO_CALL;
}

// Whether the call that `caller` is in can have led to `frame`.
static bool can_have_called(const struct hg_unwinder *unwinder, const struct hg_frame *caller,
                            const struct hg_frame *frame) {
    uintptr_t target;
    if (hg_call_before(unwinder->peek, caller->address + 1, &target) != HG_DIRECT_CALL)
        return follows_call(unwinder, caller);
    if (frame->has_rules && target == frame->rules.function_start)
        return true;
    struct hg_frame_rules called;
    bool called_has_rules = rules_at(unwinder, target, &called);
    if (frame->has_rules)
        return called_has_rules && hg_jumps_to(unwinder->peek, target, called.function_end,
                                               frame->rules.function_start);
    if (called_has_rules || hg_module_at(unwinder->modules, target) != frame->module)
        return false;
    if (caller->has_rules)
        return true; // its own callers will vouch for it
    // The function's start is unknown, but it is shortly before pc, with no other function between.
    bool caller_between = caller->address > target && caller->address < frame->address;
    return frame->address - target < LARGEST_FUNCTION && !caller_between;
}

// The lowest CFA that the function's prologue allows. Usually it is the CFA.
static uintptr_t cfa_from_prologue(const struct hg_unwinder *unwinder, const struct hg_frame *frame,
                                   bool *exact) {
    const struct hg_frame_rules *rules = &frame->rules;
    uintptr_t sp = frame->registers.value[HG_STACK_POINTER];
    *exact = false;
    if (!frame->has_rules || rules->cfa_expression || rules->cfa_register != HG_FRAME_POINTER)
        return sp + WORD;
    uint64_t pushed = rules->cfa_offset;
    for (int number = 0; number < HG_REGISTERS; number++)
        if (rules->of[number].kind == HG_AT_CFA_OFFSET && -rules->of[number].operand > pushed)
            pushed = -rules->of[number].operand;
    struct hg_locals locals =
        hg_locals_of(unwinder->peek, rules->cfa_register_since, frame->address);
    *exact = !locals.may_grow;
    return (sp + pushed + locals.size + CALL_ALIGNMENT - 1) & -(uintptr_t)CALL_ALIGNMENT;
}

static bool step_without_search(const struct hg_unwinder *unwinder, const struct hg_frame *frame,
                                struct hg_frame *caller) {
    uintptr_t cfa;
    if (hg_frame_cfa(unwinder, frame, &cfa))
        return hg_frame_caller(unwinder, frame, cfa, caller);
    bool exact;
    cfa = cfa_from_prologue(unwinder, frame, &exact);
    return exact && hg_frame_caller(unwinder, frame, cfa, caller) && follows_call(unwinder, caller);
}

static bool same_code(const struct hg_frame *left, const struct hg_frame *right) {
    if (left->has_rules && right->has_rules)
        return left->rules.function_start == right->rules.function_start;
    return left->has_rules == right->has_rules && left->module == right->module;
}

// The frames above a stale return address are partly overwritten. If they are intact, they are the
// remains of a call that `origin` itself made, and lead back to it.
static bool survives_trial(const struct hg_unwinder *unwinder, const struct hg_frame *origin,
                           const struct hg_frame *candidate) {
    struct hg_frame frame = *candidate, caller;
    for (int step = 0; step < TRIAL_STEPS && !hg_frame_is_outermost(&frame); step++) {
        if (!step_without_search(unwinder, &frame, &caller)) {
            uintptr_t cfa;
            bool exact;
            cfa_from_prologue(unwinder, &frame, &exact);
            return !exact && !hg_frame_cfa(unwinder, &frame, &cfa); // undecided is not refuted
        }
        bool interrupted = frame.rules.is_signal_frame;
        if (!interrupted && !(step < STRICT_TRIAL_STEPS ? can_have_called(unwinder, &caller, &frame)
                                                        : follows_call(unwinder, &caller)))
            return false;
        if (same_code(&caller, origin))
            return false;
        frame = caller;
    }
    return true;
}

static bool is_credible(const struct hg_unwinder *unwinder, const struct hg_frame *caller,
                        const struct hg_frame *frame) {
    // An indirect call fits any frame, and without tables nothing could refute it.
    uintptr_t target;
    if (!caller->has_rules &&
        hg_call_before(unwinder->peek, caller->address + 1, &target) != HG_DIRECT_CALL)
        return false;
    return can_have_called(unwinder, caller, frame) && survives_trial(unwinder, frame, caller);
}

static bool step_by_search(const struct hg_unwinder *unwinder, const struct hg_frame *frame,
                           struct hg_frame *caller) {
    bool exact;
    uintptr_t lowest = cfa_from_prologue(unwinder, frame, &exact), word;
    for (uintptr_t cfa = lowest;
         cfa - lowest < SCAN_LIMIT && hg_stack_word(unwinder, cfa - WORD, &word); cfa += WORD) {
        if (hg_module_at(unwinder->modules, word) &&
            hg_frame_caller(unwinder, frame, cfa, caller) && is_credible(unwinder, caller, frame))
            return true;
    }
    return false;
}

static bool step(const struct hg_unwinder *unwinder, const struct hg_frame *frame,
                 struct hg_frame *caller) {
    if (!HG_CAN_UNWIND || hg_frame_is_outermost(frame))
        return false;
    if (step_without_search(unwinder, frame, caller))
        return true;
    uintptr_t cfa;
    return !hg_frame_cfa(unwinder, frame, &cfa) && step_by_search(unwinder, frame, caller);
}

size_t hg_unwind(const struct hg_unwinder *unwinder, uintptr_t *addresses, size_t limit) {
    struct hg_frame frame, caller;
    if (!hg_frame_load(unwinder, &unwinder->capture->registers, true, &frame))
        return 0;
    size_t count = 0;
    while (count < limit) {
        addresses[count++] = frame.address;
        if (!step(unwinder, &frame, &caller))
            break;
        frame = caller;
    }
    return count;
}
