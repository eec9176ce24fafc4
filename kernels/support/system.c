#include "support/system.h"

#include "support/error.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

ncclResult_t system_start_thread(pthread_t *thread, const char *name, void *(*body)(void *),
                                 void *argument) {
    sigset_t all;
    sigset_t saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    int error = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (error)
        return FAIL(ncclSystemError, "cannot start the %s thread: %s", name, strerror(error));
    pthread_setname_np(*thread, name);
    return ncclSuccess;
}

uint64_t system_host_id(void) {
    char host[256] = "";
    const char *name = getenv("NCCL_HOSTID");
    if (!name) {
        gethostname(host, sizeof host - 1);
        name = host;
    }
    return system_hash(0, name, strlen(name));
}

uint64_t system_machine_id(void) {
    char boot[64] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    size_t length = file ? fread(boot, 1, sizeof boot, file) : 0;
    if (file)
        fclose(file);
    return length ? system_hash(0, boot, length) : system_host_id();
}

// The kernel gives each program 16 random bytes, which a forked child shares.
uint64_t system_process_id(void) {
    return system_hash(getpid(), (const void *)getauxval(AT_RANDOM), 16);
}

bool system_can_read(const void *address) {
    char byte;
    struct iovec into = {&byte, 1};
    struct iovec from = {(void *)address, 1};
    // Where a sandbox forbids the probe, trust the caller.
    return process_vm_readv(getpid(), &into, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

uint64_t system_now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

// FNV-1a.
uint64_t system_hash(uint64_t seed, const void *bytes, size_t length) {
    uint64_t hash = seed ^ 0xcbf29ce484222325U;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3U;
    return hash;
}
