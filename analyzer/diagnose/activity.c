#include "activity.h"

#include "fields.h"
#include "support/json.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *prefix;
    enum hg_place_kind place;
} known_calls[] = {
    {"cudaFree", HG_BLOCKING_CUDA},
    {"cuMemFree", HG_BLOCKING_CUDA},
    {"cudaMalloc", HG_BLOCKING_CUDA},
    {"cuMemAlloc", HG_BLOCKING_CUDA},
    {"cudaHostAlloc", HG_BLOCKING_CUDA},
    {"cuMemHostAlloc", HG_BLOCKING_CUDA},
    {"cudaHostUnregister", HG_BLOCKING_CUDA},
    {"cuMemHostUnregister", HG_BLOCKING_CUDA},
    {"cuMemUnmap", HG_BLOCKING_CUDA},
    {"cudaDeviceReset", HG_BLOCKING_CUDA},
    {"cudaDeviceSetLimit", HG_BLOCKING_CUDA},
    {"cuCtxSetLimit", HG_BLOCKING_CUDA},
    {"cuModule", HG_BLOCKING_CUDA},
    {"cuLibrary", HG_BLOCKING_CUDA},
    {"cuKernelGet", HG_BLOCKING_CUDA},
    {"cuFunc", HG_BLOCKING_CUDA},
    {"cudaFunc", HG_BLOCKING_CUDA},
    {"cudaLaunchKernel", HG_IN_LAUNCH},
    {"cuLaunchKernel", HG_IN_LAUNCH},
    {"c10d::ProcessGroupNCCL::broadcastUniqueNCCLID", HG_AWAITS_ID},
    {"c10d::ProcessGroupNCCL::allgatherUniqueNCCLIDs", HG_AWAITS_ID},
    {"c10d::ProcessGroupNCCL::WorkNCCL::", HG_AWAITS_GPU},
    {"c10d::TCPStore::", HG_AWAITS_PEERS},
    {"c10d::FileStore::", HG_AWAITS_PEERS},
    {"c10d::Work::wait", HG_AWAITS_PEERS},
    {"c10d::ProcessGroupGloo::", HG_AWAITS_PEERS},
    {"gloo::", HG_AWAITS_PEERS},
    {"MPI_", HG_AWAITS_PEERS},
    {"PMPI_", HG_AWAITS_PEERS},
};

static enum hg_place_kind place_of_call(const char *function) {
    for (size_t i = 0; i < HG_COUNT(known_calls); i++)
        if (hg_starts_with(function, known_calls[i].prefix))
            return strstr(function, "Async") ? HG_AWAITS_GPU : known_calls[i].place;
    return HG_ELSEWHERE;
}

static void consider(struct hg_activity_view *view, enum hg_place_kind place, const char *call) {
    // Of equals the outer frame wins, since that is the call that the job made.
    if (place > view->place || (place == view->place && place > HG_ELSEWHERE && call[0])) {
        view->place = place;
        view->call = call;
    }
}

static struct hg_activity_view view_thread(struct json_object *inspection,
                                           struct json_object *thread) {
    struct hg_activity_view view = {.inspection = inspection, .thread = thread, .call = ""};
    HG_EACH_JSON(frame, hg_json_get(thread, "native")) {
        const char *module = hg_json_text(frame, "module"),
                   *function = hg_json_text(frame, "function");
        bool in_gpu_library =
            hg_starts_with(module, "libcuda") || hg_starts_with(module, "libnccl");
        enum hg_place_kind place = place_of_call(function);
        consider(&view, in_gpu_library ? HG_MAX(place, HG_AWAITS_GPU) : place, function);
    }
    HG_EACH_JSON(call, hg_json_get(inspection, "cuda_calls")) {
        const char *function = hg_json_text(call, "function");
        if (hg_json_number(call, "tid") == hg_json_number(thread, "tid"))
            consider(&view, HG_MAX(place_of_call(function), HG_AWAITS_GPU), function);
    }
    // With no native frames, a thread inside a framework may be waiting for anything.
    struct json_object *innermost = hg_json_at(hg_json_get(thread, "python"), 0);
    if (!view.place && innermost && !hg_json_get(innermost, "framework") &&
        strstr(hg_json_text(thread, "wchan"), "nanosleep"))
        view.place = HG_ELSEWHERE;
    return view;
}

// A worker that waits for work, as autograd's does, says nothing of why there is none.
static bool is_parked(struct json_object *thread) {
    HG_EACH_JSON(frame, hg_json_get(thread, "python")) {
        if (!hg_json_get(frame, "framework"))
            return false;
    }
    return strstr(hg_json_text(thread, "wchan"), "futex") != NULL;
}

struct hg_activity_view hg_activity_of(const struct hg_rank *rank, uint32_t thread_id) {
    const struct hg_detail *detail = hg_evidence_detail(rank->evidence, HG_STACKS);
    const struct hg_process *process = hg_process_of(rank);
    struct hg_activity_view none = {.call = ""}, owner = none, main = none, blocking = none;
    bool advancing = hg_elapsed(detail->inspected_us, rank->evidence->snapshot.time_us) < HG_SECOND;
    if (!detail->inspection || (detail->inspected_us < process->progress_us && !advancing))
        return none;
    HG_EACH_JSON(thread, hg_json_get(detail->inspection, "threads")) {
        struct hg_activity_view view = view_thread(detail->inspection, thread);
        uint64_t id = hg_json_number(thread, "tid");
        if (id == thread_id)
            owner = view;
        if (id == (uint64_t)process->pid)
            main = view;
        if (view.place == HG_BLOCKING_CUDA && hg_json_get(thread, "python"))
            blocking = view;
    }
    if (!owner.thread || (owner.place <= HG_ELSEWHERE && main.thread && is_parked(owner.thread)))
        owner = main;
    if (blocking.thread && owner.place >= HG_AWAITS_GPU && owner.place != HG_BLOCKING_CUDA)
        owner = blocking; // it holds the context's lock, which the owner is waiting for
    owner.inspection = detail->inspection;
    return owner;
}

enum hg_place_kind hg_place_of(const struct hg_job *job, const struct hg_rank *rank,
                               uint32_t thread_id) {
    enum hg_depth earlier = rank->evidence->depth;
    enum hg_place_kind place = hg_activity_of(rank, thread_id).place;
    hg_job_forget(job, rank->evidence, earlier);
    return place;
}

static double rate(const struct hg_activity_view *activity, struct json_object *of,
                   const char *counter) {
    uint64_t interval_us = hg_json_number(activity->inspection, "interval_us");
    return interval_us ? (double)hg_json_number(of, counter) / (double)interval_us : 0;
}

#define BUSY_CORES 0.2
#define BUSY_BYTES_PER_US 0.1

static struct json_object *busiest_child(const struct hg_activity_view *activity) {
    struct json_object *busiest = NULL;
    HG_EACH_JSON(child, hg_json_get(activity->inspection, "children")) {
        if (!busiest || hg_json_number(child, "cpu_us") > hg_json_number(busiest, "cpu_us"))
            busiest = child;
    }
    return busiest;
}

// NCCL's proxy and CUDA's waits spin, so the whole process's CPU time would always look busy.
static double working_cores(const struct hg_activity_view *activity) {
    double cores = rate(activity, activity->inspection, "cpu_us");
    HG_EACH_JSON(thread, hg_json_get(activity->inspection, "threads")) {
        if (view_thread(activity->inspection, thread).place >= HG_AWAITS_PEERS)
            cores -= rate(activity, thread, "cpu_us");
    }
    return cores;
}

static double io_rate(const struct hg_activity_view *activity, const char *counter) {
    return rate(activity, activity->inspection, counter);
}

bool hg_is_busy(const struct hg_activity_view *activity) {
    return working_cores(activity) >= BUSY_CORES ||
           io_rate(activity, "read_bytes") >= BUSY_BYTES_PER_US ||
           io_rate(activity, "write_bytes") >= BUSY_BYTES_PER_US;
}

struct hg_words hg_say_load(const struct hg_activity_view *activity) {
    if (!hg_json_number(activity->inspection, "interval_us"))
        return hg_words("%s", "");
    if (!hg_is_busy(activity))
        return hg_words("idle");
    double reading = io_rate(activity, "read_bytes"), writing = io_rate(activity, "write_bytes");
    if (HG_MAX(reading, writing) < BUSY_BYTES_PER_US)
        return hg_words("busy (%.1f cores)", working_cores(activity));
    return hg_words("busy (%s %s/s)", reading > writing ? "reading" : "writing",
                    hg_say_bytes((uint64_t)(HG_MAX(reading, writing) * HG_SECOND)).text);
}

static struct hg_words say_python(struct json_object *frame) {
    return hg_words("%s:%" PRIu64 " in %s", hg_basename(hg_json_text(frame, "file")),
                    hg_json_number(frame, "line"), hg_json_text(frame, "function"));
}

static struct hg_words say_native(struct json_object *frame) {
    const char *function = hg_json_text(frame, "function"), *module = hg_json_text(frame, "module");
    return function[0] ? hg_words("%.100s (%s)", function, module)
                       : hg_words("%s+0x%" PRIx64, module, hg_json_number(frame, "offset"));
}

static bool is_system_frame(struct json_object *frame) {
    static const char *const prefixes[] = {"libc.so", "libc-",     "libpthread", "libstdc++",
                                           "ld-",     "libhangar", "[vdso"};
    for (size_t i = 0; i < HG_COUNT(prefixes); i++)
        if (hg_starts_with(hg_json_text(frame, "module"), prefixes[i]))
            return true;
    return false;
}

struct hg_words hg_say_frame(const struct hg_activity_view *activity) {
    HG_EACH_JSON(frame, hg_json_get(activity->thread, "python")) {
        if (!hg_json_get(frame, "framework"))
            return say_python(frame);
    }
    HG_EACH_JSON(frame, hg_json_get(activity->thread, "native")) {
        if (!is_system_frame(frame) && hg_json_text(frame, "function")[0])
            return say_native(frame);
    }
    return hg_words("%s", "");
}

static void add_frames(struct hg_finding *finding, const struct hg_activity_view *activity) {
    enum {
        SHOWN = 3
    };
    int shown = 0;
    struct json_object *python = hg_json_get(activity->thread, "python");
    if (activity->call[0])
        hg_add_fact(finding, "", "in %.120s", activity->call);
    HG_EACH_JSON(frame, python) {
        bool own = !hg_json_get(frame, "framework");
        if ((own || frame == hg_json_at(python, 0)) && shown++ < SHOWN)
            hg_add_fact(finding, "", "%s", say_python(frame).text);
    }
    HG_EACH_JSON(frame, shown ? NULL : hg_json_get(activity->thread, "native")) {
        if (!is_system_frame(frame) && shown++ < SHOWN)
            hg_add_fact(finding, "", "%s", say_native(frame).text);
    }
}

void hg_add_stack_facts(struct hg_finding *finding, const struct hg_activity_view *activity) {
    add_frames(finding, activity);
    if (strcmp(hg_json_text(activity->thread, "state"), "D") == 0)
        hg_add_fact(finding, "", "in uninterruptible I/O (%s)",
                    hg_json_text(activity->thread, "wchan"));
    struct json_object *child = busiest_child(activity);
    size_t children = hg_json_length(hg_json_get(activity->inspection, "children"));
    if (child && rate(activity, child, "cpu_us") >= BUSY_CORES)
        hg_add_fact(finding, "", "its child %s (pid %" PRIu64 ") is busy, and has run for %s",
                    hg_json_text(child, "name"), hg_json_number(child, "pid"),
                    hg_say_duration(hg_json_number(child, "age_us")).text);
    else if (child && !hg_is_busy(activity))
        hg_add_fact(finding, "", "its %zu %s idle; %s (pid %" PRIu64 ") is in state %s %s",
                    children, hg_plural(children, "child is", "children are"),
                    hg_json_text(child, "name"), hg_json_number(child, "pid"),
                    hg_json_text(child, "state"), hg_json_text(child, "wchan"));
}

const char *hg_unfinished_kernel(const struct hg_activity_view *activity, uint64_t stream) {
    struct json_object *oldest = NULL;
    HG_EACH_JSON(kernel, hg_json_get(activity->inspection, "kernels")) {
        if (hg_starts_with(hg_json_text(kernel, "name"), "nccl"))
            continue;
        if (hg_hex_from_json(hg_json_get(kernel, "stream")) == stream)
            return hg_json_text(kernel, "name");
        if (!oldest || hg_json_number(kernel, "age_us") > hg_json_number(oldest, "age_us"))
            oldest = kernel;
    }
    return oldest ? hg_json_text(oldest, "name") : NULL;
}
