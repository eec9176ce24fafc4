#include "recorder.h"

#include "backend.h"
#include "caller_state.h"
#include "comms.h"
#include "complaints.h"
#include "dumper.h"
#include "exits.h"
#include "gpu/cupti.h"
#include "gpu/poller.h"
#include "identity.h"
#include "inspect.h"
#include "launch.h"
#include "plugin_search.h"
#include "ring_folder.h"
#include "signals.h"
#include "threads.h"
#include "watchdog.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// The NCCL releases whose API we have read, as minor versions of NCCL 2.
enum {
    OLDEST_KNOWN = 18,
    NEWEST_KNOWN = 32,
};

struct hg_ring *hg_active_ring;

static struct hg_ring process_ring;
static pid_t recorded_pid;
static bool ring_was_lost;
static struct hg_settings settings;
static struct hg_error settings_error;
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static bool start_tried;
static _Thread_local uint32_t thread_id;

static void load_settings(void) {
    hg_settings_load(&settings, &settings_error);
}

const struct hg_settings *hg_settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_settings);
    return &settings;
}

uint32_t hg_thread_id(void) {
    if (!thread_id)
        thread_id = (uint32_t)syscall(SYS_gettid);
    return thread_id;
}

bool hg_start_thread(const char *name, void *(*body)(void *)) {
    return hg_start_thread_with(name, body, &process_ring);
}

struct hg_ring *hg_own_ring(void) {
    return HG_LOAD(recorded_pid) == getpid() ? hg_recording() : NULL;
}

bool hg_is_child_of_recorded(void) {
    pid_t pid = HG_LOAD(recorded_pid);
    return pid && pid != getpid();
}

bool hg_recorder_survive(const void *address) {
    if (!hg_ring_holds(&process_ring, address))
        return false;
    HG_STORE(ring_was_lost, true);
    HG_STORE(hg_active_ring, NULL);
    hg_complain(HG_RING_TROUBLE, "%s was truncated. This process is no longer recorded.",
                process_ring.path);
    return hg_ring_detach(&process_ring);
}

bool hg_ring_was_lost(void) {
    return HG_LOAD(ring_was_lost);
}

// A child has none of our threads and must not write its parent's ring. If it goes on to use NCCL
// itself, it starts a recording of its own. Other threads may have held any of our locks.
static void forget_parent(void) {
    bool was_recording = HG_SWAP(hg_active_ring, NULL);
    thread_id = hg_thread()->id = 0;
    pthread_mutex_init(&start_lock, NULL);
    hg_comms_after_fork();
    hg_signals_after_fork();
    hg_forget_complaints();
    ring_was_lost = false;
    if (!was_recording)
        return;
    // Its parent's communicators and CUDA state are of no use to it, and ours describe them.
    start_tried = hg_comm_count() > 0;
    process_ring.fd = -1; // here that number is the job's
    hg_ring_close(&process_ring);
}

bool hg_recorder_make_ring(struct hg_ring *ring) {
    char folder[PATH_MAX], path[PATH_MAX];
    struct hg_error error, ignored;
    struct hg_ring_shape shape = hg_ring_default_shape(settings.history);
    bool in_file = hg_ring_folder(&settings, folder, &error);
    if (in_file) {
        hg_ring_new_path(folder, path);
        in_file = hg_ring_create(ring, path, &shape, &error);
    }
    bool made = in_file || hg_ring_create(ring, NULL, &shape, &ignored);
    if (!in_file)
        hg_complain(HG_RING_TROUBLE, "%s. %s", error.text,
                    made ? "This process records in memory, and leaves nothing if it is killed."
                         : "This process is not recorded.");
    if (made) {
        hg_absolute_path_unchecked(settings.dir, ring->header->dump_dir, PATH_MAX);
        hg_identify(ring->header, &settings);
    }
    return made;
}

static void start(void) {
    hg_settings();
    if (settings_error.text[0])
        hg_warn("%s", settings_error.text);
    if (!hg_dumper_start(&process_ring))
        return;
    hg_inspect_prepare();
    HG_STORE(recorded_pid, getpid());
    HG_STORE(hg_active_ring, &process_ring);
    if (!hg_poller_start() || !hg_watchdog_start()) {
        hg_warn("cannot start a thread. This process is not recorded.");
        HG_STORE(hg_active_ring, NULL);
        hg_poller_stop();
        hg_dumper_stop();
        return;
    }
    hg_signals_install();
    hg_exits_install();
    if (settings.cupti)
        hg_cupti_start();
}

static void check_version(int code) {
    int scale = code < 10000 ? 1000 : 10000, major = code / scale, minor = code % scale / 100;
    if (major != 2 || minor < OLDEST_KNOWN || minor > NEWEST_KNOWN)
        hg_warn("NCCL %d.%d.%d is not one of the versions that Hangar knows, 2.%d to 2.%d. It is "
                "recorded all the same, but some calls may be missed.",
                major, minor, code % 100, OLDEST_KNOWN, NEWEST_KNOWN);
}

static void describe_library(struct hg_process *process, const struct hg_backend *backend) {
    char path[PATH_MAX];
    if (backend->ncclGetVersion &&
        backend->ncclGetVersion(&process->library_version) == ncclSuccess)
        check_version(process->library_version);
    hg_absolute_path(backend->path, path, sizeof path);
    size_t length = strlen(path), room = sizeof process->library - 1;
    HG_SET_TEXT(process->library, path + (length > room ? length - room : 0));
}

struct hg_ring *hg_recorder_start(const struct hg_backend *backend) {
    struct hg_caller_state caller = hg_caller_save();
    pthread_mutex_lock(&start_lock);
    if (!start_tried)
        start();
    start_tried = true;
    struct hg_ring *ring = hg_recording();
    if (ring && backend && backend->path && !ring->header->process.library[0])
        describe_library(&ring->header->process, backend);
    pthread_mutex_unlock(&start_lock);
    hg_caller_restore(caller);
    return ring;
}

// Before the job has threads, because setenv is not safe beside their getenv.
__attribute__((constructor)) static void on_load(void) {
    hg_plugin_offer();
    pthread_atfork(NULL, NULL, forget_parent);
}
