// Another tool's preload, which finds what it wraps with RTLD_NEXT.
#include <dlfcn.h>
#include <unistd.h>

__attribute__((visibility("default"))) uid_t getuid(void) {
    __typeof__(getuid) *next = dlsym(RTLD_NEXT, "getuid");
    return next && next != getuid ? next() + 1 : 0;
}
