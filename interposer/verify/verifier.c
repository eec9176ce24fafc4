#include "verifier.h"

#include "descriptors.h"
#include "shadow.h"

#include <stdlib.h>

const struct hg_recorder_services *hg_recorder;
const struct hg_backend *hg_real;
_Thread_local int hg_real_depth;

static bool is_orphan;

bool hg_is_for_us(void) {
    return !hg_real_depth && !is_orphan;
}

// It has none of the threads that serve its parent's shadows.
static void after_fork(void) {
    is_orphan |= hg_has_made_shadows();
}

static void take_services(const struct hg_recorder_services *services) {
    if (HG_SWAP(hg_recorder, services))
        return;
    pthread_atfork(NULL, NULL, after_fork);
    hg_descriptors_note_limit();
}

static void wrap(struct hg_backend *backend) {
    struct hg_backend *copy = malloc(sizeof *copy);
    const struct hg_backend *first = NULL;
    if (!copy)
        return;
    *copy = *backend;
    if (!HG_CLAIM(hg_real, first, copy))
        free(copy);
    if (hg_real->start != backend->start)
        return;
    hg_wrap_lifecycle(backend);
    hg_wrap_operations(backend);
    hg_wrap_scalars(backend);
}

static void finish(void) {
    if (!is_orphan)
        hg_drain_all_shadows();
}

const struct hg_verifier hangar_verifier = {HANGAR_VERSION, take_services, wrap, finish};
