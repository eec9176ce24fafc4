// Prints what dlsym gives for each name, through each kind of handle, from two modules.
// Arguments: the library of local_lookups.c, then the names.
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

typedef void *lookup(void *handle, const char *name);

static void *look_up_here(void *handle, const char *name) {
    void *volatile found = dlsym(handle, name);
    return found;
}

static void print_lookup(lookup *look_up, void *handle, const char *name) {
    Dl_info place;
    errno = EDOM;
    void *found = look_up(handle, name);
    int error = errno;
    const char *message = dlerror();
    printf("%s: errno %d, %s", name, error, message ? message : "no error");
    if (found && dladdr(found, &place))
        printf(", %s+%tx", place.dli_fname, (char *)found - (char *)place.dli_fbase);
    putchar('\n');
}

int main(int count, char **arguments) {
    void *library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    void *handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW), library,
                       dlopen("libm.so.6", RTLD_NOW | RTLD_LOCAL)};
    lookup *callers[] = {look_up_here, (lookup *)dlsym(library, "look_up_locally")};
    for (size_t caller = 0; caller < 2; caller++)
        for (size_t handle = 0; handle < sizeof handles / sizeof *handles; handle++)
            for (int i = 2; i < count; i++)
                print_lookup(callers[caller], handles[handle], arguments[i]);
    return 0;
}
