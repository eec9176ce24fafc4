#include "gpu/driver.h"

#include "support/error.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

struct driver driver;

static const char library_name[] = "libcuda.so.1";
static char problem[128];

static void load(void) {
    void *library = dlopen(library_name, RTLD_NOW);
    if (!library) {
        snprintf(problem, sizeof problem, "%s cannot be loaded", library_name);
        dlerror();
        return;
    }
#define FIND(name, parameters)                                                                     \
    if (!(driver.name = (__typeof__(driver.name))dlsym(library, #name)))                           \
        snprintf(problem, sizeof problem, "the driver is older than CUDA 12.0: it has no " #name);
    DRIVER_FUNCTIONS(FIND)
#undef FIND
    int status = *problem ? DRIVER_OK : driver.cuInit(0);
    if (status != DRIVER_OK)
        snprintf(problem, sizeof problem, "cuInit gave %s", driver_status_name(status));
}

const char *driver_load(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return *problem ? problem : NULL;
}

bool driver_is_in_use(void) {
    void *library = dlopen(library_name, RTLD_LAZY | RTLD_NOLOAD);
    if (library)
        dlclose(library);
    return library && !driver_load();
}

const char *driver_status_name(int status) {
    const char *name = NULL;
    return driver.cuGetErrorName(status, &name) == DRIVER_OK ? name : "an unknown error";
}

void driver_fail(const char *function, int status) {
    error_record("%s gave %s", function, driver_status_name(status));
}
