// The reports of NCCL's RAS subsystem, which count each rank's launches on each communicator.
#pragma once

#include "foreign.h"
#include "reader.h"

struct hg_ras_report {
    hg_evidence_list processes;
    uint64_t job_key; // equal for the reports of one job
    int rank_count;
    bool is_text;
    char time[32];
};

struct hg_ras_report *hg_ras_report_new(struct hg_haul *haul);
struct hg_evidence *hg_ras_add_process(struct hg_ras_report *report, const char *path);

// Keeps the best report of each job, and frees them all.
void hg_assemble_ras(hg_ras_reports *reports, struct hg_dossier *dossier);
