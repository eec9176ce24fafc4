// Small services over the kernel's interfaces: /proc, clocks and scratch memory.
#pragma once

#include "system.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

// Reads the start of the file that `format` names, and terminates it. Returns the length, which is
// 0 on any failure.
__attribute__((format(printf, 3, 4))) size_t hg_proc_read(char *into, size_t size,
                                                          const char *format, ...);

// Parses the number after `label` in a file of "label: number" lines.
bool hg_proc_field(const char *text, const char *label, int base, uint64_t *value);

// Calls `visit` with each entry of the folder whose name is a number.
void hg_proc_list(const char *folder, void (*visit)(pid_t id, void *context), void *context);

struct hg_thread_status {
    uint64_t blocked_signals; // bit 0 is signal 1
    uint64_t sleeps;
    bool filtered; // seccomp applies, so an unusual system call may be fatal
};

// If the status cannot be read, it is the most cautious one.
struct hg_thread_status hg_thread_status(pid_t tid);

pid_t hg_own_tid(void);
// The id of a thread's CPU-time clock, and the reverse.
clockid_t hg_thread_clock(pid_t tid);
pid_t hg_clock_owner(clockid_t clock);

// Zeroed memory that goes back to the kernel when freed, and leaves the job's heap as it was.
void *hg_scratch_new(size_t size);
void hg_scratch_free(void *scratch, size_t size);

// Makes room for one more item in an array from malloc that only this function has grown. Returns
// the array, or NULL with the old one intact.
void *hg_grow(void *items, size_t count, size_t item_size);
