#include "recorder.h"

#include "backend.h"
#include "dumper.h"
#include "exits.h"
#include "gpu/cupti.h"
#include "gpu/poller.h"
#include "identity.h"
#include "inspect.h"
#include "ring_folder.h"
#include "signals.h"
#include "watchdog.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct hg_ring *hg_active_ring;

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
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, NULL, body, hg_recording()) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) {
        pthread_setname_np(thread, name);
        pthread_detach(thread);
    }
    return started;
}

// A child has none of our threads and must not write its parent's ring. If it goes on to use NCCL
// itself, it starts a recording of its own.
static void forget_parent(void) {
    struct hg_ring *ring = HG_SWAP(hg_active_ring, NULL);
    thread_id = 0;
    pthread_mutex_init(&start_lock, NULL);
    if (!ring)
        return;
    // Its parent's communicators and CUDA state are of no use to it, and ours describe them.
    start_tried = ring->header->comm_count > 0;
    hg_ring_close(ring);
}

static bool create_ring(struct hg_ring *ring, struct hg_error *error) {
    char folder[PATH_MAX], path[PATH_MAX];
    struct hg_ring_shape shape = hg_ring_default_shape(settings.history);
    if (!hg_ring_folder(&settings, folder, error))
        return false;
    hg_ring_new_path(folder, path);
    if (!hg_ring_create(ring, path, &shape, error))
        return false;
    hg_identify(ring->header, &settings);
    hg_ring_publish(ring);
    return true;
}

static void start(void) {
    static struct hg_ring ring;
    struct hg_error error;
    hg_settings();
    if (settings_error.text[0])
        hg_warn("%s", settings_error.text);
    if (!create_ring(&ring, &error)) {
        hg_warn("%s. This process is not recorded.", error.text);
        return;
    }
    hg_inspect_prepare();
    HG_STORE(hg_active_ring, &ring);
    if (!hg_dumper_start() || !hg_poller_start() || !hg_watchdog_start()) {
        hg_warn("cannot start a thread. This process is not recorded.");
        HG_STORE(hg_active_ring, NULL);
        unlink(ring.path);
        return;
    }
    hg_signals_install();
    hg_exits_install();
    if (settings.cupti)
        hg_cupti_start();
}

static void describe_library(struct hg_process *process, const struct hg_backend *backend) {
    char path[PATH_MAX];
    if (backend->ncclGetVersion)
        backend->ncclGetVersion(&process->library_version);
    hg_absolute_path(backend->path, path, sizeof path);
    size_t length = strlen(path), room = sizeof process->library - 1;
    HG_SET_TEXT(process->library, path + (length > room ? length - room : 0));
}

struct hg_ring *hg_recorder_start(const struct hg_backend *backend) {
    int saved = errno;
    pthread_mutex_lock(&start_lock);
    if (!start_tried)
        start();
    start_tried = true;
    struct hg_ring *ring = hg_recording();
    if (ring && backend && backend->path && !ring->header->process.library[0])
        describe_library(&ring->header->process, backend);
    pthread_mutex_unlock(&start_lock);
    errno = saved;
    return ring;
}

// Before the job has threads, because setenv is not safe beside their getenv.
__attribute__((constructor)) static void on_load(void) {
    const char *own = hg_own_path();
    char path[PATH_MAX];
    if (own && realpath(own, path))
        setenv("NCCL_PROFILER_PLUGIN", path, false);
    pthread_atfork(NULL, NULL, forget_parent);
}
