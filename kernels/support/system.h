// Small services on top of the operating system.
#pragma once

#include "nccl.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

// The thread blocks every signal, so that the job's handlers run on the job's threads.
ncclResult_t system_start_thread(pthread_t *thread, const char *name, void *(*body)(void *),
                                 void *argument);

// Equal for the processes of one node. NCCL_HOSTID overrides it.
uint64_t system_host_id(void);

// Equal for the processes under one operating system, in whatever containers.
uint64_t system_machine_id(void);
// Equal only within one process, across all machines.
uint64_t system_process_id(void);

// False for an address that the CPU cannot read, such as one in GPU memory.
bool system_can_read(const void *address);

// On a clock that never goes back.
uint64_t system_now_us(void);

uint64_t system_hash(uint64_t seed, const void *bytes, size_t length);

static inline size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t round_up(size_t value, size_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}
