#include "ras.h"

#include "ras_text.h"
#include "sequences.h"
#include "signature.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct hg_source source = {
    "RAS reports",
    "RAS only counts the launches of five collectives. It cannot show arguments, completion, "
    "sends, receives or graph replays, so a rank that is behind may be waiting in one of those."};

void hg_keep_ras_report(struct hg_haul *haul, struct hg_ras_report report) {
    *(*ADD(haul->ras_reports) = NEW(struct hg_ras_report, 1)) = report;
}

struct hg_evidence *hg_ras_add_process(struct hg_ras_report *report, const char *path) {
    return *ADD(report->processes) = hg_foreign_evidence(&source, path, (struct hg_sight){0});
}

static void free_report(struct hg_ras_report *report) {
    HG_EACH(evidence, report->processes)
        hg_evidence_free(*evidence);
    free(report->processes.items);
    hg_ras_text_free(report->text);
    free(report);
}

// A lost rank gives no count. Its peers cannot get past it, so it stands one behind the last.
static void place_lost_ranks(const hg_parties *parties) {
    uint64_t fewest = UINT64_MAX;
    bool connection_closed = false;
    HG_EACH(party, *parties) {
        if (party->evidence->snapshot.process.fate == HG_RUNNING)
            fewest = HG_MIN(fewest, party->comm->collectives.issued);
        connection_closed |= party->comm->error == HG_REMOTE_ERROR;
    }
    HG_EACH(party, *parties) {
        uint8_t *fate = &party->evidence->snapshot.process.fate;
        if (*fate == HG_RUNNING)
            continue;
        party->comm->collectives.issued = fewest && fewest != UINT64_MAX ? fewest - 1 : 0;
        *fate = connection_closed ? HG_DEAD : *fate;
    }
}

static void add_report(struct hg_ras_report *report, bool has_rivals, size_t *implied,
                       struct hg_dossier *dossier) {
    struct hg_error error;
    if (report->text && !hg_rebuild_from_ras_text(report, implied, &error)) {
        hg_add_problem(dossier, report->text->path, error.text);
        return;
    }
    if (!report->processes.count)
        return;
    struct hg_evidence *first = report->processes.items[0];
    if (has_rivals)
        hg_add_note(first, hg_format("Of this job's RAS reports, only %s counts: JSON goes before "
                                     "text, and then the latest. Name another alone to use that.",
                                     first->path));
    if (report->precedes_damage)
        hg_add_note(first,
                    hg_format("The last RAS report in %s is damaged, so the one before it counts.",
                              first->path));
    hg_gatherings gatherings = hg_gather_parties(&report->processes);
    HG_EACH(parties, gatherings)
        place_lost_ranks(parties);
    hg_gatherings_free(&gatherings);
    HG_EACH(evidence, report->processes) {
        struct hg_process *process = &(*evidence)->snapshot.process;
        snprintf(process->launch, sizeof process->launch, "RAS %" PRIx64, report->job_key);
        process->started_us = (*evidence)->snapshot.time_us = dossier->evidence.count + 1;
    }
    HG_EACH(evidence, report->processes)
        *ADD(dossier->evidence) = *evidence;
    report->processes.count = 0;
}

void hg_assemble_ras(hg_ras_reports *reports, struct hg_dossier *dossier) {
    struct hg_map latest = {0}, json_sizes = {0}, text_sizes = {0}, repeated = {0};
    size_t implied = 0;
    HG_EACH(entry, *reports) {
        const struct hg_ras_report *known = hg_map_get(&latest, (*entry)->job_key);
        if (!known || strcmp((*entry)->time, known->time) >= 0)
            hg_map_put(&latest, (*entry)->job_key, *entry);
        if (known && known->fingerprint != (*entry)->fingerprint)
            hg_map_put(&repeated, (*entry)->job_key, *entry);
        hg_map_put((*entry)->text ? &text_sizes : &json_sizes, (uint32_t)(*entry)->rank_count,
                   *entry);
    }
    HG_EACH(entry, *reports) {
        struct hg_ras_report *report = *entry;
        bool has_rivals = hg_map_get(&repeated, report->job_key) ||
                          (!report->text && hg_map_get(&text_sizes, (uint32_t)report->rank_count));
        // The text leaves out most ranks and hashes, so its size is all that ties it to a job.
        if (hg_map_get(&latest, report->job_key) == report &&
            !(report->text && hg_map_get(&json_sizes, (uint32_t)report->rank_count)))
            add_report(report, has_rivals, &implied, dossier);
        free_report(report);
    }
    free(reports->items);
    hg_map_free(&latest);
    hg_map_free(&json_sizes);
    hg_map_free(&text_sizes);
    hg_map_free(&repeated);
}
