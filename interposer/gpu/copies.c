#include "copies.h"

#include "core/recorder.h"
#include "driver.h"

#include <errno.h>

// A smaller copy from the host may fit in the driver's own buffer, and then returns at once.
#define LEAST_BLOCKING_UPLOAD (4 << 20)

static bool is_pageable(const struct hg_driver *driver, const void *address) {
    int which = CU_POINTER_MEMORY_TYPE;
    unsigned type = 0;
    return driver->cuPointerGetAttributes(1, &which, (void *[]){&type}, (uintptr_t)address) ==
               CU_OK &&
           !type;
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

void hg_before_copy(const void *target, const void *source, size_t size, void *stream) {
    const struct hg_ring *ring = hg_recording();
    const struct hg_driver *driver = HG_LOAD(hg_found_driver);
    if (!size || !ring || !HG_LOAD(ring->header->op_cursor.in_flight) || !driver ||
        !driver->follows_kernels || !hg_settings()->kernels)
        return;
    int saved = errno;
    if (is_pageable(driver, target) ||
        (size >= LEAST_BLOCKING_UPLOAD && is_pageable(driver, source)))
        await_stream(driver, stream);
    errno = saved;
}
