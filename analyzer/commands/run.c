#include "command.h"
#include "supervisor.h"

#include "render/render.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define WATCH_PERIOD_US (200 * HG_MS)

static const int forwarded[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGCONT, SIGWINCH};
static volatile sig_atomic_t child;

// In a handler, so that a slow file system cannot delay it. The terminal's own signals have gone
// to the whole process group already.
static void forward(int number, siginfo_t *info, void *context) {
    (void)context;
    int saved = errno;
    if (child && (info->si_code != SI_KERNEL || number == SIGHUP) && info->si_pid != child)
        kill(child, number);
    errno = saved;
}

static pid_t start(char **command) {
    sigset_t held, before;
    sigfillset(&held);
    sigprocmask(SIG_BLOCK, &held, &before);
    void (*on_child)(int) = signal(SIGCHLD, SIG_DFL); // if ignored, the exit status would be lost
    pid_t pid = fork();
    if (pid == 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &before, NULL);
        execvp(command[0], command);
        hg_warn("cannot run %s: %s", command[0], strerror(errno));
        _exit(errno == ENOENT ? 127 : 126);
    }
    child = pid > 0 ? pid : 0;
    for (size_t i = 0; i < HG_COUNT(forwarded); i++)
        sigaction(forwarded[i],
                  &(struct sigaction){.sa_sigaction = forward, .sa_flags = SA_SIGINFO | SA_RESTART},
                  NULL);
    signal(SIGPIPE, SIG_IGN); // a closed log must not end the job's supervision
    sigaddset(&before, SIGCHLD);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

// In one write, so that the job's own output does not cut through it.
static void announce(const struct hg_supervisor *supervisor, const struct hg_report *report) {
    if (!report)
        return;
    fputc('\n', stderr);
    hg_render_text(stderr, report);
    fprintf(stderr, "  %-9s  hangar analyze %s\n\n", "again", supervisor->settings.dir);
    fflush(stderr);
}

static int supervise(struct hg_supervisor *supervisor, pid_t pid) {
    sigset_t ended;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    int status = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        announce(supervisor, hg_supervisor_watch(supervisor));
        sigtimedwait(&ended, NULL, &(struct timespec){.tv_nsec = WATCH_PERIOD_US * 1000});
    }
    child = 0;
    for (size_t i = 0; i < HG_COUNT(forwarded); i++)
        signal(forwarded[i], SIG_DFL);
    hg_supervisor_note_exit(supervisor, pid, status);
    announce(supervisor, hg_supervisor_finish(supervisor));
    return status;
}

static int end_like(int status) {
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    sigset_t none;
    sigemptyset(&none);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); // the core that matters is the job's
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

static int run(const struct hg_invocation *invocation) {
    static struct hg_supervisor supervisor;
    static char buffer[1 << 16];
    if (!invocation->operand_count)
        return hg_usage_error(invocation->command, "name the command to run, after `--`.");
    if (!hg_supervisor_prepare(&supervisor))
        return HG_EXIT_USAGE;
    setvbuf(stderr, buffer, _IOFBF, sizeof buffer);
    pid_t pid = start(invocation->operands);
    if (pid < 0) {
        hg_warn("cannot start %s: %s", invocation->operands[0], strerror(errno));
        return 126;
    }
    int status = supervise(&supervisor, pid);
    hg_supervisor_free(&supervisor);
    return end_like(status);
}

const struct hg_command hg_run_command = {
    "run",
    "-- COMMAND...",
    "Run a job recorded, and print the verdict if it stalls",
    "Signals are passed on to COMMAND, and hangar exits as COMMAND did.\n\n"
    "Examples:\n  hangar run -- torchrun --nproc-per-node 8 train.py\n  hangar run --timeout 5m "
    "--dir /shared/dumps -- mpirun -n 16 ./job\n",
    (const struct hg_option[]){
        {"dir", "FOLDER", "Where dumps go", "HANGAR_DIR"},
        {"timeout", "TIME", "How long without progress is a stall", "HANGAR_TIMEOUT"},
        {"backend", "NAME", "nccl, reference or a library's path", "HANGAR_BACKEND"},
        {"cupti", NULL, "Name stuck kernels; takes CUPTI from profilers", "HANGAR_CUPTI"},
        {0}},
    true,
    run};
