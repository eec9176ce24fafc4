#include "api/reductions.h"

#include "api/export.h"
#include "gpu/memory.h"
#include "support/error.h"
#include "support/system.h"

#include <string.h>

ncclResult_t reductions_resolve(const char *function, struct ncclComm *comm, ncclRedOp_t op,
                                struct operation *operation) {
    struct reduction *reduction = &operation->reduction;
    ncclDataType_t type = operation->type;
    *reduction = (struct reduction){.op = op, .ranks = comm->size};
    if ((unsigned)op < ncclNumOps)
        return ncclSuccess;
    struct attachment made = {.kind = ATTACHED_REDUCTION, .id = (unsigned)op};
    if (!comm_find_attachment(comm, &made, false))
        return FAIL(ncclInvalidArgument, "%s: this communicator has no reduction %d", function,
                    (int)op);
    if (made.type != type)
        return FAIL(ncclInvalidArgument, "%s: reduction %d was made for data type %d, not %d",
                    function, (int)op, (int)made.type, (int)type);
    reduction->op = ncclSum;
    reduction->premultiplied = true;
    enum memory memory = made.scalar_address && comm->place.context ? memory_of(made.scalar_address)
                                                                    : MEMORY_UNKNOWN;
    if (operation->on_gpu && memory != MEMORY_UNKNOWN)
        reduction->scalar_on_gpu = made.scalar_address;
    else if (memory == MEMORY_GPU)
        return FAIL(ncclInvalidArgument, "%s: the scalar is in GPU memory, and the buffers are not",
                    function);
    else
        memcpy(reduction->scalar, made.scalar_address ? made.scalar_address : made.scalar,
               operation_type_size(type));
    return ncclSuccess;
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
    // Numbered across the process, so that another communicator's operator is never valid.
    static atomic_uint operators_made;
    REQUIRE_POINTER(__func__, op);
    REQUIRE_POINTER(__func__, scalar);
    if ((unsigned)type >= ncclNumTypes)
        return FAIL(ncclInvalidArgument, "%s: there is no data type %d", __func__, (int)type);
    bool on_gpu =
        residence == ncclScalarDevice && driver_is_in_use() && memory_of(scalar) == MEMORY_GPU;
    if (!on_gpu && !system_can_read(scalar))
        return FAIL(ncclInvalidArgument, "%s: the scalar is not in host memory", __func__);
    struct attachment made = {.kind = ATTACHED_REDUCTION,
                              .id = ncclNumOps + operators_made++ % (ncclMaxRedOp - ncclNumOps),
                              .type = type};
    if (residence == ncclScalarHostImmediate)
        memcpy(made.scalar, scalar, operation_type_size(type));
    else
        made.scalar_address = scalar;

    RETURN_IF_FAILED(comm_acquire_ready(__func__, comm));
    ncclResult_t result = comm_attach(comm, &made);
    comm_release(comm);
    if (result == ncclSuccess)
        *op = (ncclRedOp_t)made.id;
    return result;
}
EXPORT_ALIAS(ncclRedOpCreatePreMulSum);

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
    RETURN_IF_FAILED(comm_acquire(__func__, comm));
    struct attachment made = {.kind = ATTACHED_REDUCTION, .id = (unsigned)op};
    bool known = comm_find_attachment(comm, &made, true);
    comm_release(comm);
    if (!known)
        return FAIL(ncclInvalidArgument, "%s: reduction %d was not made on this communicator",
                    __func__, (int)op);
    return ncclSuccess;
}
EXPORT_ALIAS(ncclRedOpDestroy);
