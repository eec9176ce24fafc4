// Runs processes under the recorder, and watches their rings for a stall.
#pragma once

#include "diagnose/diagnose.h"
#include "settings.h"

struct hg_supervisor {
    struct hg_settings settings;
    char run_id[40];
    uint64_t stalled_since_us; // of the stall that was last reported
    uint64_t next_look_us;     // 0 once that stall needs no further look
    uint64_t said;             // a hash of what was last printed

    // The latest diagnosis.
    struct hg_dossier dossier;
    struct hg_analysis analysis;
};

// Sets this process's environment so that its descendants are recorded. False after a message.
bool hg_supervisor_prepare(struct hg_supervisor *supervisor);

// Looks at the rings once. Returns a report if a stall has a new verdict, and NULL otherwise.
const struct hg_report *hg_supervisor_watch(struct hg_supervisor *supervisor);

// Notes in its ring how a child of ours ended.
void hg_supervisor_note_exit(struct hg_supervisor *supervisor, pid_t pid, int status);

// Turns the rings that are left into dumps. Returns a report if that changes the verdict.
const struct hg_report *hg_supervisor_finish(struct hg_supervisor *supervisor);
void hg_supervisor_free(struct hg_supervisor *supervisor);
