#include "kernel.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// Linux encodes a CPU-time clock as the inverted id of its owner above three bits of kind.
enum {
    CLOCK_KIND_BITS = 3,
    CLOCK_KIND_THREAD_RUNTIME = 6
};

size_t hg_proc_read(char *into, size_t size, const char *format, ...) {
    char path[96];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);

    ssize_t length = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        length = read(fd, into, size - 1);
        close(fd);
    }
    if (length < 0)
        length = 0;
    into[length] = '\0';
    return (size_t)length;
}

bool hg_proc_field(const char *text, const char *label, int base, uint64_t *value) {
    size_t length = strlen(label);
    for (const char *at = text; (at = strstr(at, label)); at += length) {
        if ((at == text || at[-1] == '\n') && at[length] == ':') {
            *value = strtoull(at + length + 1, NULL, base);
            return true;
        }
    }
    return false;
}

void hg_proc_list(const char *folder, void (*visit)(pid_t id, void *context), void *context) {
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        long id = strtol(entry->d_name, NULL, 10);
        if (id > 0)
            visit((pid_t)id, context);
    }
    closedir(entries);
}

struct hg_thread_status hg_thread_status(pid_t tid) {
    char text[8192];
    uint64_t blocked = UINT64_MAX, seccomp = 1, sleeps = 0;
    hg_proc_read(text, sizeof text, "/proc/self/task/%d/status", tid);
    hg_proc_field(text, "SigBlk", 16, &blocked);
    hg_proc_field(text, "voluntary_ctxt_switches", 10, &sleeps);
    hg_proc_field(text, "Seccomp", 10, &seccomp);
    return (struct hg_thread_status){
        .blocked_signals = blocked, .sleeps = sleeps, .filtered = seccomp != 0};
}

pid_t hg_own_tid(void) {
    return (pid_t)syscall(SYS_gettid);
}

clockid_t hg_thread_clock(pid_t tid) {
    return (clockid_t)(~(unsigned)tid << CLOCK_KIND_BITS | CLOCK_KIND_THREAD_RUNTIME);
}

pid_t hg_clock_owner(clockid_t clock) {
    return (pid_t)(~(unsigned)clock >> CLOCK_KIND_BITS);
}

void *hg_scratch_new(size_t size) {
    void *scratch = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return scratch == MAP_FAILED ? NULL : scratch;
}

void hg_scratch_free(void *scratch, size_t size) {
    if (scratch)
        munmap(scratch, size);
}

void *hg_grow(void *items, size_t count, size_t item_size) {
    bool full = (count & (count - 1)) == 0; // the capacity is always a power of two
    return full ? realloc(items, (count ? 2 * count : 1) * item_size) : items;
}
