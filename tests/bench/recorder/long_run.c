// A long job in phases. After each it prints the phase's name and waits for a line of input, so
// that whoever runs it can look at its threads and memory.
// Arguments: seconds of each paced phase, then operations and communicators in all.
#include "workloads.h"

#include "system.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    PACED_CALLS_PER_MS = 10,
    FLOOD_CALLS = 4000, // fewer than may be in flight
};

static void end_phase(const char *name) {
    puts(name);
    fflush(stdout);
    if (getchar() == EOF)
        exit(1);
}

static void pace(ncclComm_t comm, long seconds) {
    uint64_t began_us = hg_clock_us(CLOCK_MONOTONIC), done_ms = 0;
    while (done_ms < (uint64_t)seconds * 1000) {
        hg_sleep_us(HG_MS);
        for (; done_ms < (hg_clock_us(CLOCK_MONOTONIC) - began_us) / HG_MS; done_ms++)
            call_all_reduce(comm, PACED_CALLS_PER_MS);
    }
}

// Spreads the operations over communicators that are made and destroyed.
static void flood(long operations, long comms) {
    for (long made = 0; made < comms; made++) {
        ncclComm_t comm = make_comm();
        for (long left = operations / comms; left > 0; left -= FLOOD_CALLS) {
            int calls = (int)HG_MIN(left, FLOOD_CALLS);
            call_exchange(comm, calls / 4);
            call_all_reduce(comm, calls - calls / 4 * 2);
            report_transfers(calls / 16);
            hg_sleep_us(10 * HG_MS);
        }
        ncclCommDestroy(comm);
    }
}

int main(int count, char **arguments) {
    long seconds, operations, comms;
    if (count != 4 || !hg_parse_int(arguments[1], 1, 3600, &seconds) ||
        !hg_parse_int(arguments[2], 10, 1L << 40, &operations) ||
        !hg_parse_int(arguments[3], 10, 1L << 30, &comms))
        return 2;
    end_phase("loaded");
    workloads_prepare();
    ncclComm_t comm = make_comm();
    end_phase("started");
    hg_sleep_us(seconds * HG_SECOND);
    end_phase("idle");
    pace(comm, seconds);
    end_phase("paced");
    flood(operations / 10, comms / 10);
    end_phase("tenth");
    flood(operations - operations / 10, comms - comms / 10);
    end_phase("all");
    return ncclCommDestroy(comm);
}
