#include "hooks.h"

#include "copies.h"
#include "core/loader.h"
#include "core/recorder.h"
#include "device_memory.h"
#include "graphs.h"
#include "hot_path.h"
#include "launches.h"
#include "query_lock.h"
#include "replays.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

// All take only integers, and the versions of each agree on those that we read. cuLaunchKernel has
// the most. The others ignore the rest, which AddressSanitizer would mind our reading.
#define PARAMETERS                                                                                 \
    void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h, void *i, void *j,      \
        void *k
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k
#define READS_ARGUMENTS __attribute__((no_sanitize("address")))
typedef int driver_function(PARAMETERS);

struct hook;
typedef int hook_handler(const struct hook *hook, void **arguments);

static struct hook {
    driver_function *real;
    hook_handler *handle;
    bool per_thread; // its null stream is the thread's own
} hooks[128];
static bool may_nest; // some real function is not the driver's own
static pthread_mutex_t hooks_lock = PTHREAD_MUTEX_INITIALIZER;

static void *intercept(const char *name, void *found, bool per_thread);

HG_INLINE int forward(const struct hook *hook, void **a) {
    return hook->real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

HG_INLINE void *stream_of(const struct hook *hook, void *stream) {
    return !stream && hook->per_thread ? CU_STREAM_PER_THREAD : stream;
}

HG_INLINE int queue(const struct hook *hook, void **a, struct hg_queued queued) {
    int status = forward(hook, a);
    hg_queue_end(queued, status == CU_OK);
    return status;
}

static int get_address(const struct hook *hook, void **a) {
    enum {
        PER_THREAD_FLAG = 2
    };
    int status = forward(hook, a);
    void **found = a[1];
    if (status == CU_OK && a[0] && found && *found)
        *found = intercept(a[0], *found, (uintptr_t)a[3] & PER_THREAD_FLAG);
    return status;
}

HG_HOT static int launch_kernel(const struct hook *hook, void **a) {
    return queue(hook, a, hg_kernel_begin(a[0], stream_of(hook, a[8]), a[10], NULL));
}

static int launch_cooperative(const struct hook *hook, void **a) {
    return queue(hook, a, hg_kernel_begin(a[0], stream_of(hook, a[8]), NULL, NULL));
}

HG_HOT static int launch_configured(const struct hook *hook, void **a) {
    const struct hg_launch_config *config = a[0];
    if (!config)
        return forward(hook, a);
    return queue(hook, a, hg_kernel_begin(a[1], stream_of(hook, config->stream), a[3], config));
}

HG_HOT static int queue_wait(const struct hook *hook, void **a) {
    return queue(hook, a, hg_wait_begin(stream_of(hook, a[0])));
}

HG_HOT static int record_event(const struct hook *hook, void **a) {
    hg_note_event(stream_of(hook, a[1]));
    return forward(hook, a);
}

static int copy(const struct hook *hook, void **a) {
    hg_before_copy(&(struct hg_copy){a[0], a[1], (size_t)a[2], stream_of(hook, NULL), false});
    return forward(hook, a);
}

static int copy_on_stream(const struct hook *hook, void **a) {
    hg_before_copy(&(struct hg_copy){a[0], a[1], (size_t)a[2], stream_of(hook, a[3]), true});
    return forward(hook, a);
}

static int launch_graph(const struct hook *hook, void **a) {
    struct hg_replay replay;
    hg_replay_begin(&replay, a[0], stream_of(hook, a[1]));
    int status = forward(hook, a), saved = errno;
    hg_replay_end(&replay, status == CU_OK);
    errno = saved;
    return status;
}

static int begin_capture(const struct hook *hook, void **a) {
    hg_capture_begin(stream_of(hook, a[0]));
    int status = forward(hook, a);
    if (status != CU_OK)
        hg_capture_end(stream_of(hook, a[0]));
    return status;
}

// One that fails may have ended the capture all the same.
static int end_capture(const struct hook *hook, void **a) {
    const struct hg_driver *driver = hg_driver();
    void *stream = stream_of(hook, a[0]);
    int status = forward(hook, a);
    if (status == CU_OK || (driver && !hg_is_capturing(driver, stream)))
        hg_capture_end(stream);
    return status;
}

static int instantiate(const struct hook *hook, void **a) {
    int status = forward(hook, a);
    if (status == CU_OK)
        hg_graph_derive(*(void **)a[0], a[1], true);
    return status;
}

static int clone_graph(const struct hook *hook, void **a) {
    int status = forward(hook, a);
    if (status == CU_OK)
        hg_graph_derive(*(void **)a[0], a[1], false);
    return status;
}

static int update_graph(const struct hook *hook, void **a) {
    int status = forward(hook, a);
    if (status == CU_OK)
        hg_graph_derive(a[0], a[1], true);
    return status;
}

// We forget first, since another thread may be given the address at once.
static int destroy_graph(const struct hook *hook, void **a) {
    hg_graph_forget(a[0]);
    return forward(hook, a);
}

static int destroy_stream(const struct hook *hook, void **a) {
    hg_stream_end(a[0]);
    return forward(hook, a);
}

// Without a `context`, the device's primary one ends: `surely`, or else if this is its last user.
static int end_context(const struct hook *hook, void **a, const void *context, int device,
                       bool surely) {
    int active = 1;
    unsigned flags;
    hg_forbid_queries(HG_EVENT_QUERIES);
    hg_forbid_queries(HG_STREAM_QUERIES);
    int status = forward(hook, a);
    if (!surely && hg_driver())
        hg_driver()->cuDevicePrimaryCtxGetState(device, &flags, &active);
    if (status == CU_OK && (surely || !active))
        hg_context_end(context, device);
    hg_allow_queries(HG_STREAM_QUERIES);
    hg_allow_queries(HG_EVENT_QUERIES);
    return status;
}

static int destroy_context(const struct hook *hook, void **a) {
    return end_context(hook, a, a[0], -1, true);
}

static int destroy_green_context(const struct hook *hook, void **a) {
    void *context = NULL;
    if (a[0] && hg_driver() && hg_driver()->cuCtxFromGreenCtx)
        hg_driver()->cuCtxFromGreenCtx(&context, a[0]);
    return end_context(hook, a, context, -1, true);
}

static int reset_device(const struct hook *hook, void **a) {
    return end_context(hook, a, NULL, (int)(intptr_t)a[0], true);
}

static int release_device(const struct hook *hook, void **a) {
    return end_context(hook, a, NULL, (int)(intptr_t)a[0], false);
}

static int free_memory(const struct hook *hook, void **a) {
    hg_forbid_queries(HG_STREAM_QUERIES);
    int status = forward(hook, a);
    hg_allow_queries(HG_STREAM_QUERIES);
    return status;
}

// Unlike a free, it need not wait for copies that are queued.
static int unmap(const struct hook *hook, void **a) {
    hg_forbid_queries(HG_STREAM_QUERIES);
    hg_reads_await((uintptr_t)a[0], (size_t)a[1]);
    int status = forward(hook, a);
    hg_allow_queries(HG_STREAM_QUERIES);
    return status;
}

static int unload(const struct hook *hook, void **a) {
    int status = forward(hook, a);
    hg_forget_kernel_handles();
    return status;
}

// Another library that stands in for the driver may call on through a stand-in of ours.
HG_APART static int handle_once(const struct hook *hook, void **a) {
    static _Thread_local bool is_inside;
    if (is_inside)
        return hook->handle == get_address ? get_address(hook, a) : forward(hook, a);
    is_inside = true;
    int status = hook->handle(hook, a);
    is_inside = false;
    return status;
}

HG_INLINE int dispatch(const struct hook *hook, void **a) {
    return (HG_LOAD(may_nest) ? handle_once : hook->handle)(hook, a);
}

// A lookup may give any version of a function, so each address that it gives gets a stand-in.
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n)                                                                           \
    EIGHT(X, n##0)                                                                                 \
    EIGHT(X, n##1)                                                                                 \
    EIGHT(X, n##2) EIGHT(X, n##3) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_HOOK(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01)
#define DEFINE(octal)                                                                              \
    READS_ARGUMENTS static int stand_in_##octal(PARAMETERS) {                                      \
        return dispatch(&hooks[octal], (void *[]){ARGUMENTS});                                     \
    }
#define NAME(octal) stand_in_##octal,

EACH_HOOK(DEFINE)
static driver_function *const stand_ins[HG_COUNT(hooks)] = {EACH_HOOK(NAME)};

// Past our own library, or else in a driver that was not loaded for all to see.
static void *find_real(const char *name, int flags) {
    int saved = errno;
    void *found = hg_real_dlsym(RTLD_NEXT, name);
    void *library = found ? NULL : dlopen(CU_LIBRARY, RTLD_LAZY | flags);
    found = library ? hg_real_dlsym(library, name) : found;
    dlerror();
    errno = saved;
    return found;
}

// The call may have been meant for a stub in the caller's library, which would load the driver.
static driver_function *resolve(driver_function **known, const char *name) {
    void *found = find_real(name, 0);
    if (found)
        HG_STORE(*known, (driver_function *)intercept(name, found, false));
    return HG_LOAD(*known);
}

#define ALONE(X, name) X(name)
#define AND_V2(X, name) X(name) X(name##_v2)
#define AND_PTSZ(X, name) X(name) X(name##_ptsz)
#define AND_PTDS(X, name) X(name) X(name##_ptds)
#define V2_AND_PTSZ(X, name) AND_PTSZ(X, name##_v2)
#define V2_AND_PTDS(X, name) AND_PTDS(X, name##_v2)
#define AND_BOTH(X, name) AND_PTSZ(X, name) V2_AND_PTSZ(X, name)

#define EXPORT(name)                                                                               \
    HG_EXPORT driver_function name;                                                                \
    READS_ARGUMENTS int name(PARAMETERS) {                                                         \
        static driver_function *known;                                                             \
        driver_function *next = HG_LOAD(known);                                                    \
        next = next ? next : resolve(&known, #name);                                               \
        return next ? next(ARGUMENTS) : CU_NOT_INITIALIZED;                                        \
    }
#define HOOK(name, handler, versions) versions(EXPORT, name)
#include "hooks.def"
#undef HOOK

// Suffixes such as _v2 name versions, and _ptsz and _ptds those with a per-thread default stream.
static hook_handler *handler_of(const char *name) {
    static const struct {
        const char *name;
        hook_handler *handle;
    } rows[] = {
#define HOOK(name, handler, versions) {#name, handler},
#include "hooks.def"
#undef HOOK
    };
    size_t length = strcspn(name, "_");
    for (size_t i = 0; i < HG_COUNT(rows); i++)
        if (strncmp(name, rows[i].name, length) == 0 && !rows[i].name[length])
            return rows[i].handle;
    return NULL;
}

static void *intercept(const char *name, void *found, bool per_thread) {
    hook_handler *handle = handler_of(name);
    Dl_info theirs = {0}, ours = {0};
    if (!handle || (dladdr(found, &theirs) && dladdr((const void *)intercept, &ours) &&
                    theirs.dli_fbase == ours.dli_fbase))
        return found;
    if (!theirs.dli_fname || !hg_starts_with(hg_basename(theirs.dli_fname), "libcuda.so"))
        HG_STORE(may_nest, true);
    pthread_mutex_lock(&hooks_lock);
    size_t i = 0;
    while (i < HG_COUNT(hooks) && hooks[i].real && (void *)hooks[i].real != found)
        i++;
    if (i < HG_COUNT(hooks) && !hooks[i].real)
        hooks[i] =
            (struct hook){(driver_function *)found, handle, per_thread || strstr(name, "_pt")};
    pthread_mutex_unlock(&hooks_lock);
    return i < HG_COUNT(hooks) ? (void *)stand_ins[i] : found;
}

void *hg_driver_intercept(const char *name, void *found) {
    return intercept(name, found, false);
}

bool hg_driver_would_lack(const char *name) {
    return handler_of(name) && !find_real(name, RTLD_NOLOAD);
}
