// The reference backend with a non-blocking shrink that has finished by the time it returns.
#include <nccl.h>

#include <unistd.h>

__typeof__(ncclCommShrink) pncclCommShrink;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ncclResult_t ncclCommShrink(ncclComm_t comm, int *excluded, int count, ncclComm_t *child,
                            ncclConfig_t *config, int flags) {
    ncclResult_t result = pncclCommShrink(comm, excluded, count, child, config, flags);
    while (result == ncclInProgress && !__atomic_load_n(child, __ATOMIC_ACQUIRE))
        usleep(1000);
    return result;
}
