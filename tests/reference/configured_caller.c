// One rank that makes each collective through the function that takes a config.
#include <nccl.h>

#include <stdio.h>

int main(void) {
    ncclComm_t comm;
    int in[8] = {1, 2, 3, 4, 5, 6, 7, 8}, out[8][8] = {{0}};
    if (ncclCommInitAll(&comm, 1, NULL) ||
        ncclAllReduceConfig(in, out[0], 1, ncclInt32, ncclMax, comm, NULL, NULL) ||
        ncclReduceConfig(in, out[1], 2, ncclInt32, ncclMin, 0, comm, NULL, NULL) ||
        ncclReduceScatterConfig(in, out[2], 3, ncclInt32, ncclProd, comm, NULL, NULL) ||
        ncclBroadcastConfig(in, out[3], 4, ncclInt32, 0, comm, NULL, NULL) ||
        ncclAllGatherConfig(in, out[4], 5, ncclInt32, comm, NULL, NULL) ||
        ncclAlltoAllConfig(in, out[5], 6, ncclInt32, comm, NULL, NULL) ||
        ncclGatherConfig(in, out[6], 7, ncclInt32, 0, comm, NULL, NULL) ||
        ncclScatterConfig(in, out[7], 8, ncclInt32, 0, comm, NULL, NULL))
        return 1;
    for (int i = 0; i < 8; i++)
        printf("%d ", out[i][i]);
    if (ncclSignal(0, 0, 0, 0, comm, NULL) != ncclInvalidUsage)
        return 1;
    puts(ncclGetLastError(comm));
    return ncclCommDestroy(comm) != ncclSuccess;
}
