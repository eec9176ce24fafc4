// Ends as a signal handler would that has interrupted malloc, on a thread that never called NCCL.
#include "nccl.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

static _Thread_local bool is_interrupted;

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own name
void *__libc_malloc(size_t size);

__attribute__((visibility("default"))) void *malloc(size_t size) {
    if (is_interrupted)
        abort();
    return __libc_malloc(size);
}

static void *leave(void *unused) {
    (void)unused;
    is_interrupted = true;
    _exit(0);
}

int main(void) {
    ncclUniqueId id;
    ncclComm_t comm;
    pthread_t thread;
    int value = 1;
    if (ncclGetUniqueId(&id) || ncclCommInitRank(&comm, 1, id, 0) ||
        ncclAllReduce(&value, &value, 1, ncclInt32, ncclSum, comm, NULL) ||
        pthread_create(&thread, NULL, leave, NULL))
        return 1;
    pthread_join(thread, NULL);
    return 1;
}
