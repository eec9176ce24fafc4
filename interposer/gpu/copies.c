#include "copies.h"

#include "core/recorder.h"
#include "driver.h"

#include <errno.h>

// A smaller one fits in the driver's own buffer of 2 MiB, or may, and then returns at once.
#define LEAST_BLOCKING_UPLOAD (3 << 20)

enum {
    PAGEABLE // the type of memory that CUDA does not know
};

static _Thread_local bool is_followed;

void hg_follow_copies_of_thread(void) {
    is_followed = true;
}

static unsigned type_of(const struct hg_driver *driver, const void *address) {
    int which = CU_POINTER_MEMORY_TYPE;
    unsigned type = PAGEABLE;
    int status = driver->cuPointerGetAttributes(1, &which, (void *[]){&type}, (uintptr_t)address);
    return status == CU_OK ? type : CU_MEMORY_DEVICE;
}

static bool blocks(const struct hg_driver *driver, const struct hg_copy *copy) {
    if (!copy->is_async)
        return type_of(driver, copy->target) != CU_MEMORY_DEVICE ||
               type_of(driver, copy->source) != CU_MEMORY_DEVICE;
    return type_of(driver, copy->target) == PAGEABLE ||
           (copy->size >= LEAST_BLOCKING_UPLOAD && type_of(driver, copy->source) == PAGEABLE);
}

// A wait would spoil a capture of this stream, or in the default mode any other thread's. If the
// wait fails, so will the copy.
static void await_stream(const struct hg_driver *driver, void *stream) {
    int capturing = 0, mode = CU_CAPTURE_MODE_RELAXED;
    if (driver->cuStreamIsCapturing(stream, &capturing) != CU_OK || capturing)
        return;
    driver->cuThreadExchangeStreamCaptureMode(&mode);
    driver->cuStreamSynchronize(stream);
    driver->cuThreadExchangeStreamCaptureMode(&mode);
}

void hg_before_copy(const struct hg_copy *copy) {
    const struct hg_ring *ring = hg_recording();
    const struct hg_driver *driver = HG_LOAD(hg_found_driver);
    if (!is_followed || !copy->size || !ring || !HG_LOAD(ring->header->op_cursor.in_flight) ||
        !driver || !driver->follows_kernels || !hg_settings()->kernels)
        return;
    int saved = errno;
    if (blocks(driver, copy))
        await_stream(driver, copy->stream);
    errno = saved;
}
