#include "native_stacks.h"

#include <stdlib.h>

#include "sampler.h"
#include "symbols.h"
#include "unwind.h"
#include "utf8.h"

enum {
    POLL_INTERVAL_US = 250,
    POLLS_WITHOUT_SAMPLING = 20, // a thread that sleeps now and then can still be caught asleep
    SAMPLING_LIMIT_US = 50000,   // timers are checked on the scheduler's tick, every 1 to 10 ms
};

struct trace {
    pid_t tid;
    enum hg_capture_result result;
    struct hg_vetting vetting;
    struct hg_sample *sample;
    const char *obstacle; // why it cannot be sampled
    size_t depth;
    uintptr_t addresses[HG_MAX_FRAMES];
};

struct collection {
    struct hg_peek *peek;
    struct hg_modules *modules;
    const char *sampler_obstacle;
    struct hg_capture capture;
    size_t count;
    struct trace traces[];
};

static void unwind(const struct collection *all, const struct hg_capture *capture,
                   struct trace *trace) {
    struct hg_unwinder unwinder = {all->peek, all->modules, capture};
    trace->depth = hg_unwind(&unwinder, trace->addresses, HG_MAX_FRAMES);
    trace->result = HG_CAPTURED;
}

__attribute__((noinline)) static void trace_self(struct collection *all, struct trace *trace) {
    ucontext_t context = {0};
    getcontext(&context);
    hg_capture_context(&context, hg_thread_status(trace->tid).filtered, &all->capture);
    unwind(all, &all->capture, trace);
}

static void prepare_sample(const struct collection *all, struct trace *trace) {
    if (trace->sample || trace->obstacle || (trace->obstacle = all->sampler_obstacle))
        return;
    if (!hg_sampler_vet(trace->tid, &trace->vetting))
        return;
    if (hg_sampler_reaches(&trace->vetting.status))
        trace->sample = hg_sample_request(trace->tid, &trace->vetting.status);
    else
        trace->obstacle = "no unused signal reaches it";
}

static void release_sample(struct trace *trace) {
    if (trace->sample)
        hg_sample_release(trace->sample);
    trace->sample = NULL;
}

static void poll_thread(struct collection *all, struct trace *trace) {
    const struct hg_capture *sampled = trace->sample ? hg_sample_result(trace->sample) : NULL;
    if (sampled)
        unwind(all, sampled, trace);
    else if ((trace->result = hg_capture_blocked(trace->tid, all->peek, &all->capture)) ==
             HG_CAPTURED)
        unwind(all, &all->capture, trace);

    if (trace->result == HG_THREAD_RUNS)
        prepare_sample(all, trace);
    else
        release_sample(trace);
}

static void trace_threads(struct collection *all) {
    all->sampler_obstacle = hg_sampler_begin();
    uint64_t deadline = UINT64_MAX;
    for (int poll = 0;; poll++) {
        bool expired = hg_clock_us(CLOCK_MONOTONIC) > deadline, waiting = false;
        for (struct trace *trace = all->traces; trace < all->traces + all->count; trace++) {
            if (trace->result == HG_THREAD_RUNS)
                poll_thread(all, trace);
            waiting |= trace->result == HG_THREAD_RUNS &&
                       (!trace->obstacle || poll < POLLS_WITHOUT_SAMPLING);
        }
        if (!waiting || expired)
            break;
        if (poll == 0)
            deadline = hg_clock_us(CLOCK_MONOTONIC) + SAMPLING_LIMIT_US;
        hg_sleep_us(POLL_INTERVAL_US);
    }
    for (size_t i = 0; i < all->count; i++)
        release_sample(&all->traces[i]);
    if (!all->sampler_obstacle)
        hg_sampler_end();
}

static void explain_gaps(const struct collection *all, struct json_object *notes) {
    if (!HG_CAN_UNWIND)
        hg_note(notes, "native stacks are one frame deep: they are unwound on x86-64 only");
    size_t silent = 0;
    for (const struct trace *trace = all->traces; trace < all->traces + all->count; trace++)
        silent += trace->result == HG_KERNEL_SILENT;
    if (silent)
        hg_note(notes,
                "no native stack for %zu threads: they ended, or the kernel hides "
                "/proc/self/task/*/syscall",
                silent);
    for (const struct trace *trace = all->traces; trace < all->traces + all->count; trace++)
        if (trace->result == HG_THREAD_RUNS)
            hg_note(notes, "no native stack for running thread %d: %s", trace->tid,
                    trace->obstacle ? trace->obstacle
                                    : "it got no CPU time, or stayed in the kernel");
}

static int by_address(const void *left_symbol, const void *right_symbol) {
    const struct hg_symbol *left = left_symbol, *right = right_symbol;
    return (left->address > right->address) - (left->address < right->address);
}

static size_t list_distinct_addresses(const struct collection *all, struct hg_symbol *symbols) {
    size_t total = 0, distinct = 0;
    for (const struct trace *trace = all->traces; trace < all->traces + all->count; trace++)
        for (size_t i = 0; i < trace->depth; i++)
            symbols[total++].address = trace->addresses[i];
    qsort(symbols, total, sizeof *symbols, by_address);
    for (size_t i = 0; i < total; i++)
        if (distinct == 0 || symbols[i].address != symbols[distinct - 1].address)
            symbols[distinct++] = symbols[i];
    return distinct;
}

static void describe_addresses(const struct collection *all, struct hg_symbol *symbols,
                               size_t count, struct json_object **frames,
                               struct json_object *notes) {
    for (size_t first = 0, end = 0; first < count; first = end) {
        const struct hg_module *module = hg_module_at(all->modules, symbols[first].address);
        while (end < count && symbols[end].address < module->end)
            end++;
        if (!hg_symbols_find(module, all->peek, symbols + first, end - first))
            hg_note(notes, "no function names in %s: its file is unreadable or has been replaced",
                    hg_basename(module->path));
        for (size_t i = first; i < end; i++) {
            frames[i] = json_object_new_object();
            hg_put_text(frames[i], "module", hg_basename(module->path));
            hg_put_number(frames[i], "offset", symbols[i].address - module->bias);
            hg_put_text(frames[i], "function", symbols[i].name);
            free(symbols[i].name);
        }
    }
}

// Threads of a pool have the same frames, so each distinct one is named once and its object shared.
static void describe_traces(const struct collection *all, struct hg_native_stack *stacks,
                            struct json_object *notes) {
    size_t total = 1;
    for (size_t i = 0; i < all->count; i++)
        total += all->traces[i].depth;
    struct hg_symbol *symbols = calloc(total, sizeof *symbols);
    struct json_object **frames = calloc(total, sizeof *frames);
    if (symbols && frames) {
        size_t count = list_distinct_addresses(all, symbols);
        describe_addresses(all, symbols, count, frames, notes);
        for (size_t i = 0; i < all->count; i++) {
            const struct trace *trace = &all->traces[i];
            stacks[i].frames = trace->depth ? json_object_new_array() : NULL;
            for (size_t level = 0; level < trace->depth; level++) {
                struct hg_symbol key = {trace->addresses[level]};
                struct hg_symbol *found = bsearch(&key, symbols, count, sizeof key, by_address);
                hg_append(stacks[i].frames, json_object_get(frames[found - symbols]));
            }
        }
        while (count > 0)
            json_object_put(frames[--count]);
    }
    free(frames);
    free(symbols);
}

void hg_native_stacks(struct hg_peek *peek, struct hg_native_stack *stacks, size_t count,
                      struct json_object *notes) {
    size_t size = sizeof(struct collection) + count * sizeof(struct trace);
    struct collection *all = hg_scratch_new(size);
    if (!all || !(all->modules = hg_modules_read(peek))) {
        hg_note(notes, "no native stacks: the process's mappings cannot be read");
        hg_scratch_free(all, size);
        return;
    }
    hg_peek_forget(peek);
    all->peek = peek;
    all->count = count;
    pid_t own_tid = hg_own_tid();
    for (size_t i = 0; i < count; i++) {
        all->traces[i].tid = stacks[i].tid;
        all->traces[i].result = HG_THREAD_RUNS;
        if (stacks[i].tid == own_tid)
            trace_self(all, &all->traces[i]);
    }
    trace_threads(all);
    explain_gaps(all, notes);
    describe_traces(all, stacks, notes);
    hg_modules_free(all->modules);
    hg_scratch_free(all, size);
}
