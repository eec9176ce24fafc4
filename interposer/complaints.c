#include "complaints.h"

#include "system.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum state {
    UNSAID,
    BEING_WORDED,
    READY,
    BEING_PRINTED,
    PRINTED,
};

static struct complaint {
    enum state state;
    char text[1000];
} complaints[HG_TROUBLES];

void hg_complain(enum hg_trouble trouble, const char *format, ...) {
    struct complaint *complaint = &complaints[trouble];
    enum state unsaid = UNSAID;
    if (!HG_CLAIM(complaint->state, unsaid, BEING_WORDED))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(complaint->text, sizeof complaint->text, format, arguments);
    va_end(arguments);
    HG_STORE(complaint->state, READY);
}

// A raw call, since poll would act on a thread's cancellation.
static bool stderr_is_full(void) {
    int saved = errno;
    struct pollfd output = {STDERR_FILENO, POLLOUT};
    bool full = syscall(SYS_ppoll, &output, 1, &(struct timespec){0}, NULL, 0) == 0;
    errno = saved;
    return full;
}

void hg_print_complaints(void) {
    for (struct complaint *next = complaints; next < complaints + HG_TROUBLES; next++) {
        enum state ready = READY;
        if (HG_LOAD(next->state) == READY && !stderr_is_full() &&
            HG_CLAIM(next->state, ready, BEING_PRINTED)) {
            hg_warn("%s", next->text);
            HG_STORE(next->state, PRINTED);
        }
        // The caller may be about to exit, and would cut the other thread short.
        for (int waits = 0; waits < 100 && HG_LOAD(next->state) == BEING_PRINTED; waits++)
            hg_sleep_us(HG_MS);
    }
}

void hg_forget_complaints(void) {
    memset(complaints, 0, sizeof complaints);
}
