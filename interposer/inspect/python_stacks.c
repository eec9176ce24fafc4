#include "python_stacks.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>

#include "frameworks.h"
#include "kernel.h"
#include "python_objects.h"

enum {
    MAX_INTERPRETERS = 64,
    MAX_THREAD_STATES = 4096,
    WALK_ATTEMPTS = 6,
    THREAD_PREVIOUS = 0, // PyThreadState.prev
    MAX_FUNCTION_NAME = 128,
    PTHREAD_PREFIX = 1024, // of libc's thread descriptor: includes the tid, and is always mapped
};

// Only libc knows where its descriptor keeps the tid, and a thread's clock id reveals it. The
// question is put about a copy, because the thread may exit and its descriptor be unmapped.
static pid_t tid_of_pthread(struct hg_peek *peek, uintptr_t pthread) {
    alignas(64) unsigned char descriptor[4 * PTHREAD_PREFIX] = {0};
    clockid_t clock;
    if (!hg_peek(peek, pthread, descriptor, PTHREAD_PREFIX) ||
        pthread_getcpuclockid((pthread_t)descriptor, &clock) != 0)
        return 0;
    return hg_clock_owner(clock);
}

static pid_t tid_of(const struct hg_python *python, struct hg_peek *peek, uintptr_t thread) {
    if (python->layout.thread_tid)
        return (pid_t)hg_peek_word(peek, thread + python->layout.thread_tid);
    return tid_of_pthread(peek, hg_peek_word(peek, thread + python->layout.thread_pthread));
}

static bool append_frame(const struct hg_python *python, struct hg_peek *peek, uintptr_t frame,
                         struct json_object *frames) {
    const struct hg_python_layout *at = &python->layout;
    char file[HG_PY_MAX_PATH], function[MAX_FUNCTION_NAME];
    uintptr_t code = hg_py_frame_code(python, peek, frame);
    if (!code ||
        !hg_py_spell(peek, hg_py_string(python, peek, code + at->code_file), file, sizeof file) ||
        !hg_py_spell(peek, hg_py_string(python, peek, code + at->code_name), function,
                     sizeof function))
        return false;
    enum hg_origin origin = hg_origin_of(file);
    if (origin == HG_ORIGIN_TRAMPOLINE)
        return true;

    struct json_object *entry = json_object_new_object();
    hg_put_text(entry, "file", file);
    uint32_t line =
        hg_py_line(python, peek, code, hg_py_frame_instruction(python, peek, frame, code));
    if (line)
        hg_put_number(entry, "line", line);
    hg_put_text(entry, "function", function);
    if (origin != HG_ORIGIN_USER)
        hg_put(entry, "framework", json_object_new_boolean(true));
    hg_append(frames, entry);
    return true;
}

// False if the chain broke, as it can when the thread is running.
static bool walk(const struct hg_python *python, struct hg_peek *peek, uintptr_t thread,
                 struct json_object *frames) {
    const struct hg_python_layout *at = &python->layout;
    hg_peek_forget(peek);
    uintptr_t frame = hg_peek_word(peek, thread + at->thread_frame);
    if (frame && at->has_cframe)
        frame = hg_peek_word(peek, frame + at->cframe_frame);
    for (int depth = 0; frame && json_object_array_length(frames) < HG_MAX_FRAMES; depth++) {
        if (depth == HG_PY_MAX_DEPTH)
            return false;
        if (!hg_py_is_entry_frame(python, peek, frame) &&
            !append_frame(python, peek, frame, frames))
            return false;
        frame = hg_peek_word(peek, frame + at->frame_previous);
    }
    return true;
}

// NULL if the thread has no frames.
static struct json_object *read_stack(const struct hg_python *python, struct hg_peek *peek,
                                      uintptr_t thread, struct json_object *notes) {
    struct json_object *frames = NULL;
    bool whole = false;
    for (int attempt = 0; attempt < WALK_ATTEMPTS && !whole; attempt++) {
        json_object_put(frames);
        if (!(frames = json_object_new_array()))
            return NULL;
        whole = walk(python, peek, thread, frames);
    }
    if (!whole)
        hg_note(notes, "the Python stack of thread %d is partial: it kept changing",
                tid_of(python, peek, thread));
    if (json_object_array_length(frames) > 0)
        return frames;
    json_object_put(frames);
    return NULL;
}

struct thread_states {
    size_t count;
    uintptr_t addresses[MAX_THREAD_STATES];
};

// False if a thread began or ended meanwhile, which shows as a link that does not lead back.
static bool list_threads(const struct hg_python *python, struct hg_peek *peek,
                         struct thread_states *states) {
    const struct hg_python_layout *at = &python->layout;
    hg_peek_forget(peek);
    states->count = 0;
    uintptr_t interpreter = hg_peek_word(peek, python->runtime + at->runtime_interpreters);
    for (int i = 0; interpreter && i < MAX_INTERPRETERS; i++) {
        uintptr_t previous = 0, thread = hg_peek_word(peek, interpreter + at->interpreter_threads);
        while (thread) {
            if (states->count == MAX_THREAD_STATES ||
                hg_peek_word(peek, thread + THREAD_PREVIOUS) != previous)
                return false;
            states->addresses[states->count++] = previous = thread;
            thread = hg_peek_word(peek, thread + at->thread_next);
        }
        interpreter = hg_peek_word(peek, interpreter + at->interpreter_next);
    }
    return true;
}

void hg_python_stacks(struct hg_peek *peek, struct json_object *notes,
                      void (*visit)(pid_t tid, struct json_object *frames, void *context),
                      void *context) {
    const struct hg_python *python = hg_python();
    if (!python) {
        if (hg_python_unreadable())
            hg_note(notes, "no Python stacks: this build of Python %s is not supported",
                    hg_python_unreadable());
        return;
    }
    char probe;
    struct thread_states *states = malloc(sizeof *states);
    if (!states || !hg_peek(peek, python->runtime, &probe, sizeof probe)) {
        hg_note(notes, "no Python stacks: the process cannot read its own memory safely");
        free(states);
        return;
    }
    bool whole = false;
    for (int attempt = 0; attempt < WALK_ATTEMPTS && !whole; attempt++)
        whole = list_threads(python, peek, states);
    if (!whole)
        hg_note(notes, "some Python stacks are missing: the list of threads kept changing");

    for (size_t i = 0; i < states->count; i++) {
        uintptr_t thread = states->addresses[i];
        struct json_object *frames = read_stack(python, peek, thread, notes);
        if (frames)
            visit(tid_of(python, peek, thread), frames, context);
    }
    free(states);
}
