// Our entry points can run on the job's threads, which must not notice.
#pragma once

#include <errno.h>
#include <pthread.h>

struct hg_caller_state {
    int error, cancel_state;
};

static inline struct hg_caller_state hg_caller_save(void) {
    struct hg_caller_state saved = {.error = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved.cancel_state);
    return saved;
}

static inline void hg_caller_restore(struct hg_caller_state saved) {
    pthread_setcancelstate(saved.cancel_state, NULL);
    errno = saved.error;
}
