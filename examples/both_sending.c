// Two ranks each send before they receive, with no group around the calls: deadlock.
//
//   cc -I abi examples/both_sending.c -o both_sending -L build/lib/hangar -lnccl
//   build/bin/hangar run --backend reference --timeout 2 -- ./both_sending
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
    RANKS = 2,
    ACTIVATIONS = 1 << 20, // a small message would fit in the buffers, and hide the fault
};

static void check(ncclResult_t result) {
    if (result != ncclSuccess) {
        fprintf(stderr, "NCCL: %s\n", ncclGetErrorString(result));
        exit(1);
    }
}

static void run(int rank, ncclComm_t world) {
    static float outgoing[ACTIVATIONS], incoming[ACTIVATIONS];
    check(ncclSend(outgoing, ACTIVATIONS, ncclFloat32, 1 - rank, world, NULL));
    check(ncclRecv(incoming, ACTIVATIONS, ncclFloat32, 1 - rank, world, NULL));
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
