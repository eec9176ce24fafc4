#include "api/export.h"
#include "core/group.h"
#include "support/error.h"

ncclResult_t ncclGroupStart(void) {
    group_start();
    return ncclSuccess;
}
EXPORT_ALIAS(ncclGroupStart);

ncclResult_t ncclGroupEnd(void) {
    if (!group_is_open())
        return FAIL(ncclInvalidUsage, "ncclGroupEnd: this thread has no open group");
    return group_end(ncclSuccess);
}
EXPORT_ALIAS(ncclGroupEnd);

// The group still ends, and nothing in it runs.
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t *info) {
    (void)info;
    error_record("ncclGroupSimulateEnd is not supported: the reference backend has no cost model");
    return group_is_open() ? group_end(ncclInvalidUsage) : ncclInvalidUsage;
}
EXPORT_ALIAS(ncclGroupSimulateEnd);
