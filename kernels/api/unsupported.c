#include "api/export.h"
#include "support/error.h"

static const char no_device_api[] = "has no device API";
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
