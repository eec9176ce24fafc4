// The little that we ask of the operating system.
#pragma once

#include "records.h"
#include "text.h"

#include <sys/types.h>
#include <time.h>

// Shared memory is touched through these, so that each use says how it is ordered.
#define HG_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define HG_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define HG_ADD(place, amount) __atomic_add_fetch(&(place), amount, __ATOMIC_ACQ_REL)
#define HG_SWAP(place, value) __atomic_exchange_n(&(place), value, __ATOMIC_ACQ_REL)
#define HG_CLAIM(place, expected, value)                                                           \
    __atomic_compare_exchange_n(&(place), &(expected), value, false, __ATOMIC_ACQ_REL,             \
                                __ATOMIC_ACQUIRE)

// The fences keep the compiler from moving the read across the work that it times. 0 if there is
// no such clock.
static inline uint64_t hg_clock_us(clockid_t clock) {
    struct timespec now = {0};
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    clock_gettime(clock, &now);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return (uint64_t)now.tv_sec * HG_SECOND + (uint64_t)now.tv_nsec / 1000;
}

// Keeps errno, and is safe in a signal handler.
void hg_sleep_us(uint64_t duration_us);

// Moves a new descriptor off 0 to 2. A job that has closed one of those may still write to it.
// Passes -1 through, with errno.
int hg_above_stdio(int fd);

// Reads the start of a small file as a string. False, with "", if it cannot.
bool hg_read_text(const char *path, char *text, size_t size);

// Like `mkdir -p`. The last folder, if new, is private to the user, and only the user can write
// the others. Refuses a way through a link that another user has put in a public folder.
bool hg_make_folder(const char *path, struct hg_error *error);

// `path` in the one spelling that it has, or will have once it exists.
void hg_absolute_path(const char *path, char *absolute, size_t size);
// The same by the text alone, without asking a file system that might not answer.
void hg_absolute_path_unchecked(const char *path, char *absolute, size_t size);

// Equal for processes to which a pid means the same. 0 if unknown.
uint64_t hg_pid_namespace(void);

struct hg_process_status {
    char state;           // as in ps
    bool exiting;         // a zombie, or bound to become one
    uint64_t start_ticks; // tells a reused pid from its earlier owner
    int wait_status;      // of a zombie
};

bool hg_read_process_status(pid_t pid, struct hg_process_status *status);
