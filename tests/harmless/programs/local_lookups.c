// A library that is loaded RTLD_LOCAL, so that its own lookups search other places than its host's.
#include <dlfcn.h>

__attribute__((visibility("default"))) void *look_up_locally(void *handle, const char *name);

void *look_up_locally(void *handle, const char *name) {
    void *volatile found = dlsym(handle, name); // a tail call would make it the host's lookup
    return found;
}
