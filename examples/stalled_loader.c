// Rank 2 waits for a batch that never comes, and the others wait for rank 2: host_stall.
//
//   cc -I abi examples/stalled_loader.c -o stalled_loader -L build/lib/hangar -lnccl
//   build/bin/hangar run --backend reference --timeout 2 -- ./stalled_loader
//
// It hangs until Ctrl-C. Its buffers are host memory, so it needs the reference backend.
#include <nccl.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RANKS = 4,
    GRADIENTS = 1024,
};

static void check(ncclResult_t result) {
    if (result != ncclSuccess) {
        fprintf(stderr, "NCCL: %s\n", ncclGetErrorString(result));
        exit(1);
    }
}

__attribute__((noinline)) static void load_next_batch(int rank, int step) {
    if (rank == 2 && step == 5)
        for (;;)
            pause();
}

static void run(int rank, ncclComm_t world) {
    static float gradients[GRADIENTS];
    for (int step = 0; step < 10; step++) {
        load_next_batch(rank, step);
        check(ncclAllReduce(gradients, gradients, GRADIENTS, ncclFloat32, ncclSum, world, NULL));
    }
}

// Rank 0 passes the unique id to each of the others through a pipe.
static ncclComm_t join(int rank, const int id_pipe[2]) {
    ncclUniqueId id;
    ncclComm_t comm;
    if (rank == 0)
        check(ncclGetUniqueId(&id));
    else if (read(id_pipe[0], &id, sizeof id) != sizeof id)
        exit(1);
    for (int other = 1; rank == 0 && other < RANKS; other++)
        if (write(id_pipe[1], &id, sizeof id) != sizeof id)
            exit(1);
    check(ncclCommInitRank(&comm, RANKS, id, rank));
    return comm;
}

int main(void) {
    int id_pipe[2], status, failed = 0;
    if (pipe(id_pipe) != 0)
        return 1;
    for (int rank = 0; rank < RANKS; rank++) {
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGTERM); // ending the parent ends the job
            run(rank, join(rank, id_pipe));
            return 0;
        }
    }
    while (wait(&status) > 0)
        failed |= status != 0;
    return failed;
}
