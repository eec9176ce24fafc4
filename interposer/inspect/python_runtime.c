#include "python_runtime.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    OLDEST_MINOR = 10,
    FIRST_SELF_DESCRIBING_MINOR = 13,
    NEWEST_MINOR = 14,
    TYPE_BASIC_SIZE = 32,     // PyTypeObject.tp_basicsize
    DEBUG_FREE_THREADED = 16, // _Py_DebugOffsets.free_threaded
};

// For 3.13 and later these are positions in _Py_DebugOffsets, which holds the real offsets.
// clang-format off
static const struct hg_python_layout layouts[] = {
    [10 - OLDEST_MINOR] = {
        .runtime_interpreters = 32, .interpreter_next = 0, .interpreter_threads = 8,
        .thread_next = 8, .thread_frame = 24, .thread_pthread = 176,
        .frame_previous = 24, .frame_code = 32, .frame_instruction = 96,
        .code_file = 104, .code_name = 112, .code_first_line = 40, .code_line_table = 120,
        .code_instructions = 176, .ascii_size = 48, .compact_size = 72},
    [11 - OLDEST_MINOR] = {
        .runtime_interpreters = 40, .interpreter_next = 0, .interpreter_threads = 16,
        .thread_next = 8, .thread_frame = 56, .thread_pthread = 152,
        .has_cframe = true, .cframe_frame = 8,
        .frame_previous = 48, .frame_code = 32, .frame_instruction = 56,
        .code_file = 112, .code_name = 120, .code_first_line = 72, .code_line_table = 136,
        .code_instructions = 184, .ascii_size = 48, .compact_size = 72},
    [12 - OLDEST_MINOR] = {
        .runtime_interpreters = 40, .interpreter_next = 0, .interpreter_threads = 72,
        .thread_next = 8, .thread_frame = 56, .thread_pthread = 136, .thread_tid = 144,
        .has_cframe = true, .cframe_frame = 0,
        .frame_previous = 8, .frame_code = 0, .frame_instruction = 56, .frame_owner = 70,
        .code_file = 112, .code_name = 120, .code_first_line = 68, .code_line_table = 136,
        .code_instructions = 192, .code_serial = 92, .ascii_size = 40, .compact_size = 56},
    [13 - OLDEST_MINOR] = {
        .runtime_interpreters = 40, .interpreter_next = 64, .interpreter_threads = 72,
        .thread_next = 168, .thread_frame = 184, .thread_pthread = 192, .thread_tid = 200,
        .frame_previous = 232, .frame_code = 240, .frame_instruction = 248, .frame_owner = 264,
        .code_file = 280, .code_name = 288, .code_first_line = 312, .code_line_table = 304,
        .code_instructions = 344, .ascii_size = 560},
    [14 - OLDEST_MINOR] = {
        .runtime_interpreters = 40, .interpreter_next = 64, .interpreter_threads = 72,
        .thread_next = 192, .thread_frame = 208, .thread_pthread = 216, .thread_tid = 224,
        .frame_previous = 256, .frame_code = 264, .frame_instruction = 272, .frame_owner = 288,
        .code_file = 320, .code_name = 328, .code_first_line = 352, .code_line_table = 344,
        .code_instructions = 384, .ascii_size = 640},
};
// clang-format on

enum {
    ABSENT,
    EXAMINING,
    READABLE,
    UNREADABLE
};

static atomic_int state;
static struct hg_python interpreter;
static char version[48];

static uint64_t word_at(uintptr_t address) {
    return *(const uint64_t *)address;
}

static void resolve_debug_offsets(struct hg_python_layout *at, uintptr_t debug_offsets) {
    uint32_t *fields[] = {&at->runtime_interpreters,
                          &at->interpreter_next,
                          &at->interpreter_threads,
                          &at->thread_next,
                          &at->thread_frame,
                          &at->thread_pthread,
                          &at->thread_tid,
                          &at->frame_previous,
                          &at->frame_code,
                          &at->frame_instruction,
                          &at->frame_owner,
                          &at->code_file,
                          &at->code_name,
                          &at->code_first_line,
                          &at->code_line_table,
                          &at->code_instructions,
                          &at->ascii_size};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        *fields[i] = (uint32_t)word_at(debug_offsets + *fields[i]);
    // These two are not published.
    at->code_serial = at->code_first_line + 24; // past five counts of variables and slots
    at->compact_size = at->ascii_size + 16;     // past the length and address of the UTF-8 copy
}

// 0 for anything but a release or release candidate of Python 3: layouts move until then.
static int minor_version_of(const char *text) {
    if (strncmp(text, "3.", 2) != 0)
        return 0;
    return strpbrk(text, "ab") ? 0 : (int)strtol(text + 2, NULL, 10);
}

static bool examine(void *library, struct hg_python *python) {
    const char *(*get_version)(void) = (const char *(*)(void))dlsym(library, "Py_GetVersion");
    const char *banner = get_version ? get_version() : "unknown";
    snprintf(version, sizeof version, "%.*s", (int)strcspn(banner, " "), banner);
    int minor = minor_version_of(version);
    if (minor < OLDEST_MINOR || minor > NEWEST_MINOR || sizeof(void *) != 8)
        return false;

    bool self_describing = minor >= FIRST_SELF_DESCRIBING_MINOR;
    *python = (struct hg_python){
        .minor_version = minor,
        .layout = layouts[minor - OLDEST_MINOR],
        .runtime = (uintptr_t)dlsym(library, "_PyRuntime"),
        .code_type = (uintptr_t)dlsym(library, "PyCode_Type"),
        .own_thread_state = (void *(*)(void))dlsym(library, "PyGILState_GetThisThreadState"),
        .is_finalizing =
            (int (*)(void))dlsym(library, self_describing ? "Py_IsFinalizing" : "_Py_IsFinalizing"),
    };
    if (!python->runtime || !python->code_type || !python->own_thread_state ||
        !python->is_finalizing)
        return false;

    if (self_describing) {
        if (memcmp((const void *)python->runtime, "xdebugpy", 8) != 0)
            return false;
        if (word_at(python->runtime + DEBUG_FREE_THREADED)) {
            snprintf(version + strlen(version), sizeof version - strlen(version),
                     " (free-threaded)");
            return false;
        }
        resolve_debug_offsets(&python->layout, python->runtime);
    }
    // Forks and special builds that change the object layout give themselves away here.
    return word_at(python->code_type + TYPE_BASIC_SIZE) == python->layout.code_instructions;
}

// A program that embeds Python may have loaded it with RTLD_LOCAL.
static void *find_private_library(void) {
    for (int minor = OLDEST_MINOR; minor <= NEWEST_MINOR; minor++) {
        char name[32];
        snprintf(name, sizeof name, "libpython3.%d.so.1.0", minor);
        void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
        if (library)
            return library;
    }
    return NULL;
}

void hg_python_find(void) {
    if (state != ABSENT)
        return;
    void *library = RTLD_DEFAULT;
    if (!dlsym(library, "Py_GetVersion") && !(library = find_private_library()))
        return;
    int expected = ABSENT;
    if (atomic_compare_exchange_strong(&state, &expected, EXAMINING))
        state = examine(library, &interpreter) ? READABLE : UNREADABLE;
}

const struct hg_python *hg_python(void) {
    return state == READABLE ? &interpreter : NULL;
}

const char *hg_python_unreadable(void) {
    return state == UNREADABLE ? version : NULL;
}
