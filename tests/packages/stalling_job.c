// Three ranks, of which rank 1 stops after two steps. It is built against each installed Hangar.
#include <hangar.h>
#include <nccl.h>

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RANKS = 3
};

static int run(int rank, const int id_pipe[2]) {
    ncclUniqueId id;
    ncclComm_t world;
    if (rank == 0 ? ncclGetUniqueId(&id) != ncclSuccess
                  : read(id_pipe[0], &id, sizeof id) != sizeof id)
        return 1;
    for (int other = 1; rank == 0 && other < RANKS; other++)
        if (write(id_pipe[1], &id, sizeof id) != sizeof id)
            return 1;
    if (ncclCommInitRank(&world, RANKS, id, rank) != ncclSuccess)
        return 1;
    float value = 1;
    for (int step = 0; rank != 1 || step < 2; step++)
        if (ncclAllReduce(&value, &value, 1, ncclFloat32, ncclSum, world, NULL) != ncclSuccess)
            return 1;
    printf("sum %.0f, hangar_dump %d\n", value, hangar_dump(NULL, NULL, 0));
    fflush(stdout);
    for (;;)
        pause();
}

int main(void) {
    int id_pipe[2];
    if (pipe(id_pipe) != 0)
        return 1;
    for (int rank = 0; rank < RANKS; rank++)
        if (fork() == 0)
            return run(rank, id_pipe);
    wait(NULL);
    return 1;
}
