#include "supervisor.h"

#include "command.h"
#include "node.h"
#include "read/readers.h"
#include "signature.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

// Other nodes dump when their own timeouts end, so a partial picture is looked at again.
#define FIRST_GRACE_US (3 * HG_SECOND)

static void extend_variable(const char *name, const char *first, const char *second) {
    char *value = first && *first && second && *second
                      ? hg_format("%s:%s", first, second)
                      : hg_format("%s", first && *first ? first : second);
    setenv(name, value, true);
    free(value);
}

static bool set_libraries(const struct hg_settings *settings) {
    char *preload = hg_installed_path("lib/libhangar.so"),
         *reference = hg_installed_path("lib/hangar");
    const char *existing = getenv("LD_PRELOAD"), *backend = settings->backend;
    bool named = strcmp(backend, "nccl") != 0 && strcmp(backend, "reference") != 0, usable = false;
    if (access(preload, R_OK) != 0)
        hg_warn("%s is missing. Keep bin/ and lib/ side by side.", preload);
    else if (strpbrk(preload, " :"))
        hg_warn("%s cannot be preloaded, because its path has a space or a colon.", preload);
    else if (named && access(backend, R_OK) != 0)
        hg_warn("the backend is '%s', but must be nccl, reference or the path of a library.",
                backend);
    else
        usable = true;
    // Last, since a sanitizer's runtime has to come first.
    if (usable && !(existing && strstr(existing, preload)))
        extend_variable("LD_PRELOAD", existing, preload);
    // Lets a program that is linked against NCCL start where none is installed.
    if (strcmp(backend, "reference") == 0)
        extend_variable("LD_LIBRARY_PATH", reference, getenv("LD_LIBRARY_PATH"));
    char absolute[PATH_MAX];
    hg_absolute_path(backend, absolute, sizeof absolute);
    if (named)
        setenv("HANGAR_BACKEND", absolute, true);
    free(preload);
    free(reference);
    return usable;
}

bool hg_supervisor_prepare(struct hg_supervisor *supervisor) {
    struct hg_settings *settings = &supervisor->settings;
    if (!hg_command_settings(settings) || !set_libraries(settings))
        return false;
    char dir[PATH_MAX];
    hg_absolute_path(settings->dir, dir, sizeof dir);
    snprintf(settings->dir, sizeof settings->dir, "%s", dir);
    setenv("HANGAR_DIR", dir, true);
    snprintf(supervisor->run_id, sizeof supervisor->run_id, "%016" PRIx64,
             hg_mix(hg_clock_us(CLOCK_REALTIME), (uint64_t)getpid()));
    setenv("HANGAR_RUN_ID", supervisor->run_id, true);
    return true;
}

static void forget_diagnosis(struct hg_supervisor *supervisor) {
    hg_analysis_free(&supervisor->analysis);
    hg_dossier_free(&supervisor->dossier);
    supervisor->analysis = (struct hg_analysis){0};
}

// The folder may also hold earlier runs, and other nodes' parts of this one.
static int latest_own_attempt(struct hg_supervisor *supervisor) {
    hg_attempts attempts = hg_find_attempts(&supervisor->dossier);
    int latest = 0;
    HG_EACH(attempt, attempts) {
        HG_EACH(evidence, attempt->processes) {
            if (strcmp((*evidence)->snapshot.process.run, supervisor->run_id) == 0)
                latest = (int)(attempt - attempts.items) + 1;
        }
    }
    hg_attempts_free(&attempts);
    return latest;
}

static const struct hg_report *diagnose(struct hg_supervisor *supervisor) {
    struct hg_error error;
    forget_diagnosis(supervisor);
    hg_read_paths(&(char *){supervisor->settings.dir}, 1, &supervisor->dossier);
    int attempt = latest_own_attempt(supervisor);
    return attempt && hg_analyze(&supervisor->dossier, attempt, &supervisor->analysis, &error)
               ? &supervisor->analysis.report
               : NULL;
}

static const struct hg_report *if_news(struct hg_supervisor *supervisor,
                                       const struct hg_report *report) {
    if (!report || report->verdict == HG_HEALTHY)
        return NULL;
    uint64_t gist = hg_hash_bytes(report->verdict + 1, report->culprits.items,
                                  report->culprits.count * sizeof(int));
    if (gist == supervisor->said)
        return NULL;
    supervisor->said = gist;
    return report;
}

// When the longest wait on this node began, if that is a timeout ago. Otherwise 0.
static uint64_t stalled_since(const struct hg_supervisor *supervisor, const hg_node_rings *rings,
                              uint64_t *now_us) {
    uint64_t earliest = 0, latest_progress = 0;
    HG_EACH(entry, *rings) {
        uint64_t since = entry->fate == HG_RUNNING ? hg_ring_waiting_since(&entry->ring) : 0;
        const struct hg_process *process = &entry->ring.header->process;
        *now_us = hg_ring_now(&entry->ring);
        latest_progress = HG_MAX(latest_progress, HG_LOAD(process->progress_us));
        if (since && since + supervisor->settings.timeout_us <= *now_us &&
            (!earliest || since < earliest))
            earliest = since;
    }
    // Ranks can also wait where nothing is pending, as for a unique id or in an untracked call.
    bool silent = latest_progress && latest_progress + supervisor->settings.timeout_us <= *now_us;
    return earliest || !silent ? earliest : latest_progress;
}

const struct hg_report *hg_supervisor_watch(struct hg_supervisor *supervisor) {
    hg_node_rings rings;
    uint64_t now_us = 0;
    hg_open_node(&supervisor->settings, supervisor->run_id, false, &rings);
    uint64_t since_us = stalled_since(supervisor, &rings, &now_us);
    bool is_new = since_us && since_us != supervisor->stalled_since_us;
    bool is_due = since_us && supervisor->next_look_us && now_us >= supervisor->next_look_us;
    if (!since_us && supervisor->said && supervisor->stalled_since_us) {
        bool running = false;
        HG_EACH(entry, rings)
            running |= entry->fate == HG_RUNNING &&
                       HG_LOAD(entry->ring.header->process.completed_us) >
                           supervisor->stalled_since_us + supervisor->settings.timeout_us;
        if (running) {
            hg_warn("the job is moving again.");
            supervisor->said = supervisor->stalled_since_us = 0;
        }
    }
    if (is_new || is_due)
        hg_dump_node(&rings, NULL, NULL);
    hg_close_node(&rings);
    if (!is_new && !is_due)
        return NULL;
    supervisor->stalled_since_us = since_us;
    const struct hg_report *report = diagnose(supervisor);
    bool partial = report && report->ranks_with_evidence < report->ranks;
    bool settled = report && !partial && report->verdict < HG_INCONCLUSIVE;
    uint64_t overdue_us = hg_elapsed(since_us + supervisor->settings.timeout_us, now_us);
    supervisor->next_look_us =
        settled
            ? 0
            : now_us + HG_MAX(HG_MIN(FIRST_GRACE_US, supervisor->settings.timeout_us), overdue_us);
    return partial && is_new ? NULL : if_news(supervisor, report);
}

void hg_supervisor_note_exit(struct hg_supervisor *supervisor, pid_t pid, int status) {
    hg_node_rings rings;
    hg_open_node(&supervisor->settings, supervisor->run_id, false, &rings);
    HG_EACH(entry, rings) {
        if (entry->ring.header->process.pid == pid)
            hg_note_wait_status(&entry->ring, status);
    }
    hg_close_node(&rings);
}

const struct hg_report *hg_supervisor_finish(struct hg_supervisor *supervisor) {
    hg_node_rings rings;
    hg_open_node(&supervisor->settings, supervisor->run_id, false, &rings);
    hg_dump_node(&rings, NULL, NULL);
    hg_close_node(&rings);
    const struct hg_report *report =
        access(supervisor->settings.dir, R_OK) == 0 ? diagnose(supervisor) : NULL;
    // Other nodes may not have ended yet, and their silence means nothing.
    bool partial = report && report->ranks_with_evidence < report->ranks;
    bool about_others =
        report && (report->verdict == HG_MISSING || report->verdict == HG_INCONCLUSIVE);
    return partial && about_others ? NULL : if_news(supervisor, report);
}

void hg_supervisor_free(struct hg_supervisor *supervisor) {
    forget_diagnosis(supervisor);
}
