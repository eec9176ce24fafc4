#include "api/export.h"
#include "support/error.h"

static const char no_device_api[] = "has no device API";
static const char no_suspending[] = "neither suspends nor counts its memory";
static const char no_windows[] = "has no one-sided operations";
static const char no_growing[] = "follows NCCL 2.28, where communicators cannot grow";

static ncclResult_t unsupported(const char *function, const char *reason) {
    return FAIL(ncclInvalidUsage, "%s is not supported: the reference backend %s", function,
                reason);
}

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *id) {
    (void)comm, (void)id;
    return unsupported(__func__, no_growing);
}
EXPORT_ALIAS(ncclCommGetUniqueId);

ncclResult_t ncclCommGrow(ncclComm_t comm, int size, const ncclUniqueId *id, int rank,
                          ncclComm_t *child, ncclConfig_t *config) {
    (void)comm, (void)size, (void)id, (void)rank, (void)config;
    if (child)
        *child = NULL;
    return unsupported(__func__, no_growing);
}
EXPORT_ALIAS(ncclCommGrow);

ncclResult_t ncclDevCommCreate(ncclComm_t comm, const void *requirements, void *device_comm) {
    (void)comm, (void)requirements, (void)device_comm;
    return unsupported(__func__, no_device_api);
}
EXPORT_ALIAS(ncclDevCommCreate);

ncclResult_t ncclDevCommDestroy(ncclComm_t comm, const void *device_comm) {
    (void)comm, (void)device_comm;
    return unsupported(__func__, no_device_api);
}
EXPORT_ALIAS(ncclDevCommDestroy);

ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags) {
    (void)comm, (void)flags;
    return unsupported(__func__, no_suspending);
}
EXPORT_ALIAS(ncclCommSuspend);

ncclResult_t ncclCommResume(ncclComm_t comm) {
    (void)comm;
    return unsupported(__func__, no_suspending);
}
EXPORT_ALIAS(ncclCommResume);

ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t statistic, uint64_t *value) {
    (void)comm, (void)statistic, (void)value;
    return unsupported(__func__, no_suspending);
}
EXPORT_ALIAS(ncclCommMemStats);

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void **pointer) {
    (void)comm, (void)window, (void)pointer;
    return unsupported(__func__, no_windows);
}
EXPORT_ALIAS(ncclWinGetUserPtr);

ncclResult_t ncclPutSignal(const void *send, size_t count, ncclDataType_t type, int peer,
                           ncclWindow_t window, size_t offset, int signal, int context,
                           unsigned int flags, ncclComm_t comm, cudaStream_t stream) {
    (void)send, (void)count, (void)type, (void)peer, (void)window, (void)offset, (void)signal,
        (void)context, (void)flags, (void)comm, (void)stream;
    return unsupported(__func__, no_windows);
}
EXPORT_ALIAS(ncclPutSignal);

ncclResult_t ncclSignal(int peer, int signal, int context, unsigned int flags, ncclComm_t comm,
                        cudaStream_t stream) {
    (void)peer, (void)signal, (void)context, (void)flags, (void)comm, (void)stream;
    return unsupported(__func__, no_windows);
}
EXPORT_ALIAS(ncclSignal);

ncclResult_t ncclWaitSignal(int count, ncclWaitSignalDesc_t *signals, ncclComm_t comm,
                            cudaStream_t stream) {
    (void)count, (void)signals, (void)comm, (void)stream;
    return unsupported(__func__, no_windows);
}
EXPORT_ALIAS(ncclWaitSignal);
