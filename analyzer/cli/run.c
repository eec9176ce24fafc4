#include "command.h"
#include "group.h"

#include "supervisor/environment.h"
#include "supervisor/supervise.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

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

static int run_job(const struct hg_invocation *invocation) {
    static struct hg_settings settings;
    if (!invocation->operand_count)
        return hg_usage_error(invocation->command, "name the command to run, after `--`.");
    if (!hg_command_settings(&settings) || !hg_check_store_url(settings.store) ||
        !hg_enter_job_environment(&settings))
        return HG_EXIT_USAGE;
    hg_check_group_access(&settings);
    hg_adapt_launcher_command(invocation->operands);
    return end_like(hg_supervise(&settings, invocation->operands));
}

const struct hg_command hg_run_command = {
    "run",
    "-- COMMAND...",
    "Run a job recorded, and print the verdict if it stalls",
    "Signals are passed on to COMMAND, and hangar exits as COMMAND did, or with 119 if "
    "--kill-after\n"
    "ended it. It may stand outside a launcher, or inside it for each rank or node.\n\n"
    "Examples:\n  hangar run -- torchrun --nproc-per-node 8 train.py\n  hangar run --timeout 5m "
    "--dir /shared/dumps -- mpirun -n 16 ./job\n"
    "  srun hangar run --on-hang 'cat > hang.json' --kill-after 10m -- python train.py\n",
    (const struct hg_option[]){
        {"dir", "FOLDER", "Where dumps go", "HANGAR_DIR"},
        {"group", "NAME", "A group that may read the dumps", "HANGAR_GROUP"},
        {"store", "URL", "s3://BUCKET/PREFIX, for nodes that share no folder", "HANGAR_STORE"},
        {"timeout", "TIME", "How long without progress is a stall", "HANGAR_TIMEOUT"},
        {"max-pause", "TIME", "How long peers may wait for a rank that works", "HANGAR_MAX_PAUSE"},
        {"backend", "NAME", "nccl, reference or a library's path", "HANGAR_BACKEND",
         "nccl reference"},
        {"verify", NULL, "Compare every result, or one in N, with the reference", "HANGAR_VERIFY",
         .optional = "N"},
        {"on-hang", "COMMAND", "Shell command that gets a hang's JSON report as input",
         "HANGAR_ON_HANG"},
        {"kill-after", "TIME", "End a job that stays hung this much longer", "HANGAR_KILL_AFTER"},
        {"cupti", NULL, "Name the exact kernel and CUDA call; takes CUPTI", "HANGAR_CUPTI"},
        {0}},
    true,
    run_job};
