#include "scalars.h"

#include "snapshot.h"
#include "verifier.h"

#include <pthread.h>
#include <string.h>

struct scalar {
    ncclComm_t comm;
    ncclRedOp_t op;
    uint8_t value[8];
    const void *address;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static HG_ARRAY(struct scalar) scalars;

bool hg_find_scalar(ncclComm_t comm, ncclRedOp_t op, struct hg_check *check) {
    bool found = false;
    pthread_mutex_lock(&lock);
    HG_EACH(scalar, scalars) {
        if (scalar->comm != comm || scalar->op != op)
            continue;
        memcpy(check->scalar, scalar->value, sizeof check->scalar);
        check->scalar_address = scalar->address;
        found = true;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

// All of the communicator's if `op` is NULL.
static void forget(ncclComm_t comm, const ncclRedOp_t *op) {
    pthread_mutex_lock(&lock);
    for (size_t i = scalars.count; i-- > 0;)
        if (scalars.items[i].comm == comm && (!op || scalars.items[i].op == *op))
            scalars.items[i] = scalars.items[--scalars.count];
    pthread_mutex_unlock(&lock);
}

void hg_forget_scalars(ncclComm_t comm) {
    forget(comm, NULL);
}

static ncclResult_t create(ncclRedOp_t *op, void *value, ncclDataType_t type,
                           ncclScalarResidence_t residence, ncclComm_t comm) {
    ncclResult_t result = HG_REAL(ncclRedOpCreatePreMulSum, op, value, type, residence, comm);
    if (result != ncclSuccess || !hg_is_for_us())
        return result;
    struct scalar made = {comm, *op, .address = residence == ncclScalarDevice ? value : NULL};
    if (residence != ncclScalarDevice)
        memcpy(made.value, value, hg_type_size((enum hg_type)(type + 1)));
    pthread_mutex_lock(&lock);
    struct scalar *kept = HG_PUSH(scalars);
    if (kept)
        *kept = made;
    pthread_mutex_unlock(&lock);
    return result;
}

static ncclResult_t destroy(ncclRedOp_t op, ncclComm_t comm) {
    if (hg_is_for_us())
        forget(comm, &op);
    return HG_REAL(ncclRedOpDestroy, op, comm);
}

void hg_wrap_scalars(struct hg_backend *backend) {
    HG_REPLACE(backend, ncclRedOpCreatePreMulSum, create);
    HG_REPLACE(backend, ncclRedOpDestroy, destroy);
}
