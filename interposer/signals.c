// We stand in for sigaction and signal so that the job never sees our handlers. It would otherwise
// chain to them, or hold back a handler of its own, and behave differently with us than without.
#include "signals.h"

#include "dlsym_hook.h"
#include "dumper.h"
#include "recorder.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <unistd.h>

typedef int sigaction_function(int, const struct sigaction *, struct sigaction *);

static const int fatal_signals[] = {SIGSEGV, SIGBUS,  SIGILL, SIGFPE,
                                    SIGABRT, SIGTERM, SIGINT, SIGHUP};

static int dump_signal;
// What the job wants for the dump signal. Two take turns, so a handler never reads a torn one.
static struct sigaction job_actions[2];
static unsigned job_action_index;

static void *next_function(void **cache, const char *name) {
    if (!HG_LOAD(*cache))
        HG_STORE(*cache, hg_real_dlsym(RTLD_NEXT, name));
    return HG_LOAD(*cache);
}

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    static void *next;
    return ((sigaction_function *)next_function(&next, "sigaction"))(number, action, old);
}

static bool is_handler(const struct sigaction *action) {
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

// A signal that is sent again stays pending until the handler returns. A fault is left to happen
// again instead, so that the core file shows the real one.
static void die_of(int number, const siginfo_t *info) {
    real_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    bool is_fault = number == SIGSEGV || number == SIGILL || number == SIGFPE;
    if (!is_fault || info->si_code <= 0)
        raise(number);
}

static void on_fatal_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    struct hg_ring *ring = hg_recording();
    if (ring && ring->header->process.pid == getpid()) {
        HG_STORE(ring->header->process.signal, number);
        HG_STORE(ring->header->process.ended_us, hg_ring_now(ring));
    }
    die_of(number, info);
}

static void on_dump_signal(int number, siginfo_t *info, void *context) {
    int saved = errno;
    struct sigaction *stored = &job_actions[HG_LOAD(job_action_index) % 2], job = *stored;
    if (hg_recording())
        hg_dump_soon(HG_ON_SIGNAL);
    else if (job.sa_handler == SIG_DFL) // a forked child
        die_of(number, info);
    errno = saved;
    if (!is_handler(&job))
        return;
    if (job.sa_flags & SA_RESETHAND)
        stored->sa_handler = SIG_DFL;
    if (job.sa_flags & SA_SIGINFO)
        job.sa_sigaction(number, info, context);
    else
        job.sa_handler(number);
}

// Our handler takes on the job's flags and mask, so that the job's runs as it asked to.
static int stand_before(int number, const struct sigaction *job) {
    job_actions[(HG_LOAD(job_action_index) + 1) % 2] = *job;
    HG_ADD(job_action_index, 1);
    struct sigaction ours = is_handler(job) ? *job : (struct sigaction){.sa_flags = SA_RESTART};
    ours.sa_sigaction = on_dump_signal;
    ours.sa_flags = (int)((unsigned)ours.sa_flags & ~(unsigned)SA_RESETHAND) | SA_SIGINFO;
    return real_sigaction(number, &ours, NULL);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
HG_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (number && number == HG_LOAD(dump_signal)) {
        struct sigaction before = job_actions[HG_LOAD(job_action_index) % 2];
        int result = action ? stand_before(number, action) : 0;
        if (old)
            *old = before;
        return result;
    }
    int result = real_sigaction(number, action, old);
    if (result == 0 && old && old->sa_sigaction == on_fatal_signal)
        *old = (struct sigaction){.sa_handler = SIG_DFL};
    return result;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
HG_EXPORT sighandler_t signal(int number, sighandler_t handler) {
    static void *next;
    if (number && number == HG_LOAD(dump_signal)) {
        struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;
        return sigaction(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
    }
    sighandler_t old = ((__typeof__(signal) *)next_function(&next, "signal"))(number, handler);
    return (void *)old == (void *)on_fatal_signal ? SIG_DFL : old;
}

// False when NCCL loaded us as its plugin, after the job was linked.
static bool stands_in_for_sigaction(void) {
    return hg_real_dlsym(dlopen(NULL, RTLD_LAZY), "sigaction") == (void *)sigaction;
}

void hg_signals_install(void) {
    struct sigaction current;
    int number = hg_settings()->signal;
    if (number && !dump_signal && real_sigaction(number, NULL, &current) == 0 &&
        stand_before(number, &current) == 0)
        HG_STORE(dump_signal, number);
    if (!stands_in_for_sigaction() || getpid() == 1) // pid 1 does not die of default actions
        return;
    struct sigaction ours = {.sa_sigaction = on_fatal_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < HG_COUNT(fatal_signals); i++)
        if (real_sigaction(fatal_signals[i], NULL, &current) == 0 && current.sa_handler == SIG_DFL)
            real_sigaction(fatal_signals[i], &ours, NULL);
}
