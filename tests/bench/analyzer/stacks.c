#include "stacks.h"

#include "signature.h"
#include "support/containers.h"

#include <json-c/json.h>
#include <string.h>

// Innermost first: "module function" or "module" for a native frame, "file function" for Python.
typedef const char *const frames[];

#define THREAD_START "libstdc++.so.6.0.33", "libc.so.6", "libc.so.6", NULL
#define INTERPRETER                                                                                \
    "python3.12", "python3.12 PyObject_Vectorcall", "python3.12 _PyEval_EvalFrameDefault",         \
        "python3.12 PyEval_EvalCode", "python3.12", "python3.12", "python3.12 Py_RunMain",         \
        "python3.12 Py_BytesMain", "libc.so.6", "libc.so.6 __libc_start_main", "python3.12 _start"
#define CUDA "libcuda.so.580.178.04"
#define TRAINING "/job/train.py train_step", "/job/train.py main", "/job/train.py <module>", NULL

static frames in_synchronize = {CUDA,
                                CUDA,
                                CUDA,
                                CUDA,
                                CUDA,
                                CUDA,
                                CUDA,
                                CUDA,
                                (CUDA " cuCtxSynchronize_v2"),
                                "libcudart.so.13 cudaDeviceSynchronize",
                                "libc10_cuda.so c10::cuda::device_synchronize",
                                "libtorch_python.so THCPModule_cudaSynchronize",
                                INTERPRETER,
                                NULL};
static frames calling_synchronize = {(PACKAGES "torch/cuda/__init__.py synchronize"), TRAINING};
static frames in_queue = {"libc.so.6", "libc.so.6 sem_clockwait",
                          "python3.12 PyThread_acquire_lock_timed", INTERPRETER, NULL};
static frames calling_loader = {"/usr/lib/python3.12/queue.py get",
                                (PACKAGES "torch/utils/data/dataloader.py _next_data"),
                                "/job/data.py next_batch", TRAINING};

// All but the first two exist once for each communicator.
static const struct helper {
    const char *name, *wchan;
    const char *const *native;
} helpers[] = {
    {"cuda-EvtHandlr", "poll_schedule_timeout",
     (frames){"libc.so.6 poll", CUDA, CUDA, CUDA, THREAD_START}},
    {"python3", "poll_schedule_timeout",
     (frames){"libc.so.6 poll", "libnccl.so.2 rasThreadMain", THREAD_START}},
    {"pt_nccl_watchdg", "futex_do_wait",
     (frames){"libc.so.6", "libc.so.6 pthread_cond_timedwait",
              "libtorch_cuda.so c10d::ProcessGroupNCCL::Watchdog::runLoop",
              "libtorch_cuda.so c10d::ProcessGroupNCCL::Watchdog::run", THREAD_START}},
    {"pt_nccl_heartbt", "futex_do_wait",
     (frames){"libc.so.6", "libc.so.6 pthread_cond_timedwait",
              "libtorch_cuda.so c10d::ProcessGroupNCCL::HeartbeatMonitor::runLoop", THREAD_START}},
    {"python3", "poll_schedule_timeout",
     (frames){"libc.so.6 poll", "libnccl.so.2 ncclProxyService", THREAD_START}},
    {"python3", "poll_schedule_timeout",
     (frames){"libc.so.6 poll", "libnccl.so.2 ncclProxyServiceUDS", THREAD_START}},
};

enum {
    SINGLE_HELPERS = 2,
    COMMUNICATORS = 4
};

static void put_text(struct json_object *object, const char *key, const char *text, size_t length) {
    json_object_object_add(object, key, json_object_new_string_len(text, (int)length));
}

static void put_number(struct json_object *object, const char *key, uint64_t number) {
    json_object_object_add(object, key, json_object_new_uint64(number));
}

static void put_frames(struct json_object *thread, const char *const *texts, bool is_python) {
    struct json_object *list = json_object_new_array();
    json_object_object_add(thread, is_python ? "python" : "native", list);
    for (uint64_t depth = 0; texts[depth]; depth++) {
        const char *text = texts[depth], *space = strchrnul(text, ' ');
        uint64_t place = hg_hash_bytes(depth, text, strlen(text));
        struct json_object *frame = json_object_new_object();
        put_text(frame, is_python ? "file" : "module", text, (size_t)(space - text));
        put_number(frame, is_python ? "line" : "offset", 1 + place % (is_python ? 900 : 16 << 20));
        if (*space)
            put_text(frame, "function", space + 1, strlen(space + 1));
        if (is_python && !hg_starts_with(text, "/job/"))
            json_object_object_add(frame, "framework", json_object_new_boolean(true));
        json_object_array_add(list, frame);
    }
}

// A thread that waits nowhere is spinning.
static struct json_object *add_thread(struct json_object *threads, int pid,
                                      const struct helper *as) {
    struct json_object *thread = json_object_new_object();
    uint64_t tid = (uint64_t)pid + json_object_array_length(threads);
    put_number(thread, "tid", tid);
    put_text(thread, "name", as->name, strlen(as->name));
    put_text(thread, "state", as->wchan ? "S" : "R", 1);
    if (as->wchan)
        put_text(thread, "wchan", as->wchan, strlen(as->wchan));
    put_number(thread, "cpu_us", as->wchan ? hg_mix(0, tid) % 1000 : HG_SECOND);
    put_number(thread, "read_bytes", 0);
    put_number(thread, "write_bytes", 0);
    put_frames(thread, as->native, false);
    json_object_array_add(threads, thread);
    return thread;
}

int pid_of(int local_rank) {
    return 3000 + 100 * local_rank;
}

struct json_object *stacks_of(int local_rank, bool awaits_data) {
    struct json_object *stacks = json_object_new_object(), *threads = json_object_new_array();
    int pid = pid_of(local_rank);
    put_number(stacks, "interval_us", HG_SECOND);
    put_number(stacks, "cpu_us", awaits_data ? 9 * HG_MS : HG_SECOND);
    put_number(stacks, "read_bytes", 0);
    put_number(stacks, "write_bytes", 0);
    json_object_object_add(stacks, "threads", threads);
    struct helper main = {"python3", awaits_data ? "futex_do_wait" : NULL,
                          awaits_data ? in_queue : in_synchronize};
    put_frames(add_thread(threads, pid, &main), awaits_data ? calling_loader : calling_synchronize,
               true);
    for (size_t i = 0; i < HG_COUNT(helpers); i++)
        for (int copy = 0; copy < (i < SINGLE_HELPERS ? 1 : COMMUNICATORS); copy++)
            add_thread(threads, pid, &helpers[i]);
    return stacks;
}
