#include "profiler/plugin.h"

#include "support/error.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static struct {
    pthread_mutex_t lock;
    void *library;
    const struct profiler_v5 *v5;
    const struct profiler_v4 *v4;
    int users;
    bool failed; // a failed load is never tried again
    int mask;    // the plugin may write it at any time
} plugin = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void *open_library(const char *name) {
    const int flags = RTLD_NOW | RTLD_LOCAL;
    if (!name || !*name)
        return dlopen("libnccl-profiler.so", flags);
    if (strcasecmp(name, "none") == 0)
        return NULL;
    if (strcasecmp(name, "STATIC_PLUGIN") == 0)
        return dlopen(NULL, flags);
    void *library = dlopen(name, flags);
    if (!library && !strchr(name, '/')) {
        char decorated[256];
        snprintf(decorated, sizeof decorated, "libnccl-profiler-%s.so", name);
        library = dlopen(decorated, flags);
    }
    if (!library)
        error_log(LOG_INFO, 0, __FILE__, __LINE__, "no profiler plugin: %s", dlerror());
    return library;
}

static bool load(void) {
    plugin.library = open_library(getenv("NCCL_PROFILER_PLUGIN"));
    if (!plugin.library)
        return false;
    plugin.v5 = dlsym(plugin.library, "ncclProfiler_v5");
    plugin.v4 = plugin.v5 ? NULL : dlsym(plugin.library, "ncclProfiler_v4");
    if (plugin.v5 || plugin.v4)
        return true;
    error_log(LOG_INFO, 0, __FILE__, __LINE__, "the profiler plugin has neither interface 5 nor 4");
    dlclose(plugin.library);
    return false;
}

void profiler_init(struct profiler *profiler) {
    *profiler = (struct profiler){0};
    pthread_rwlock_init(&profiler->lock, NULL);
}

void profiler_destroy(struct profiler *profiler) {
    pthread_rwlock_destroy(&profiler->lock);
}

void profiler_attach(struct profiler *profiler, uint64_t hash, const char *name, int nodes,
                     int size, int rank) {
    pthread_mutex_lock(&plugin.lock);
    if (plugin.users == 0 && !plugin.failed)
        plugin.failed = !load();
    if (!plugin.failed) {
        plugin.users++;
        profiler->v5 = plugin.v5;
        profiler->v4 = plugin.v4;
    }
    pthread_mutex_unlock(&plugin.lock);

    // As in NCCL, events follow even if the plugin's init fails.
    profiler->rank = rank;
    if (profiler->v5)
        profiler->v5->init(&profiler->context, hash, &plugin.mask, name, nodes, size, rank,
                           error_log);
    else if (profiler->v4)
        profiler->v4->init(&profiler->context, &plugin.mask, name, hash, nodes, size, rank,
                           error_log);
}

void profiler_detach(struct profiler *profiler) {
    pthread_rwlock_wrlock(&profiler->lock);
    const struct profiler_v5 *v5 = profiler->v5;
    const struct profiler_v4 *v4 = profiler->v4;
    profiler->v5 = NULL;
    profiler->v4 = NULL;
    pthread_rwlock_unlock(&profiler->lock);
    if (!v5 && !v4)
        return;
    if (profiler->context)
        (v5 ? v5->finalize : v4->finalize)(profiler->context);

    pthread_mutex_lock(&plugin.lock);
    if (--plugin.users == 0)
        dlclose(plugin.library);
    pthread_mutex_unlock(&plugin.lock);
}

int profiler_mask(void) {
    return __atomic_load_n(&plugin.mask, __ATOMIC_RELAXED);
}

static void start_v4(struct profiler *profiler, void **handle,
                     const struct profiler_event_v5 *event) {
    if (event->type > UINT8_MAX)
        return;
    struct profiler_event_v4 older = profiler_event_as_v4(event);
    profiler->v4->start_event(profiler->context, handle, &older);
}

void *profiler_start(struct profiler *profiler, struct profiler_event_v5 *event) {
    void *handle = NULL;
    pthread_rwlock_rdlock(&profiler->lock);
    if (profiler->v5)
        profiler->v5->start_event(profiler->context, &handle, event);
    else if (profiler->v4)
        start_v4(profiler, &handle, event);
    pthread_rwlock_unlock(&profiler->lock);
    return handle;
}

void profiler_record(struct profiler *profiler, void *handle, enum profiler_state state,
                     size_t transferred) {
    if (!handle)
        return;
    union profiler_state_details storage = {.transferred = transferred};
    bool of_group_api =
        state == PROFILER_GROUP_START_API_STOP || state == PROFILER_GROUP_END_API_START;
    union profiler_state_details *details = of_group_api ? NULL : &storage;
    pthread_rwlock_rdlock(&profiler->lock);
    if (profiler->v5)
        profiler->v5->record_state(handle, state, details);
    else if (profiler->v4)
        profiler->v4->record_state(handle, state, details);
    pthread_rwlock_unlock(&profiler->lock);
}

void profiler_stop(struct profiler *profiler, void *handle) {
    if (!handle)
        return;
    pthread_rwlock_rdlock(&profiler->lock);
    if (profiler->v5)
        profiler->v5->stop_event(handle);
    else if (profiler->v4)
        profiler->v4->stop_event(handle);
    pthread_rwlock_unlock(&profiler->lock);
}
