// The linker sends these calls of the private reference backend here. It thus loads no profiler
// plugin and no CUDA driver, follows no setting that was meant for the job's library, and has
// threads that are known for Hangar's.
#include "isolation.h"

#include "text.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

char *__real_getenv(const char *name);
char *__wrap_getenv(const char *name);
void *__real_dlopen(const char *file, int flags);
void *__wrap_dlopen(const char *file, int flags);
int __real_pthread_setname_np(pthread_t thread, const char *name);
int __wrap_pthread_setname_np(pthread_t thread, const char *name);

char *__wrap_getenv(const char *name) {
    // The shadows compare their calls themselves, and a disagreement is the recorder's to report.
    if (strcmp(name, "HANGAR_STRICT") == 0)
        return (char *)"0";
    return hg_starts_with(name, "NCCL_SOCKET_") ? __real_getenv(name) : NULL;
}

void *__wrap_dlopen(const char *file, int flags) {
    (void)file;
    (void)flags;
    return NULL;
}

int __wrap_pthread_setname_np(pthread_t thread, const char *name) {
    (void)name;
    return __real_pthread_setname_np(thread, "hangar-shadow");
}

const char *hg_job_variable(const char *name) {
    return __real_getenv(name);
}

void *hg_loaded_library(const char *file) {
    return __real_dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
}
