#include "diagnose.h"

#include "facts/matched_pairs.h"
#include "wording/wording.h"

enum outcome {
    DIAGNOSED,
    HAS_ODD_RANKS,
    NEEDS_EVERY_PAIR,
};

// Whether the rules have seen enough of the wide launches.
static enum outcome check_pairs(const struct hg_diagnosis *d, bool *is_odd) {
    bool has_new = hg_find_odd_ranks(d->facts, is_odd);
    // Rules set aside the operations of a rank that is blamed for anything but its links.
    HG_EACH(finding, d->report->findings) {
        HG_EACH(rank, (*finding)->culprits) {
            const struct hg_evidence *evidence = d->job->ranks[*rank].evidence;
            if (evidence && evidence->wide_launch && !is_odd[*rank] && !(*finding)->links.count)
                has_new = is_odd[*rank] = true;
        }
    }
    if (has_new)
        return HAS_ODD_RANKS;
    return d->needs_every_pair || !d->report->findings.count ? NEEDS_EVERY_PAIR : DIAGNOSED;
}

// `is_odd` is NULL if nothing is packed.
static enum outcome diagnose(struct hg_job *job, bool *is_odd, struct hg_report *report) {
    *report = (struct hg_report){
        .job = job, .ranks = job->rank_count, .ranks_with_evidence = job->ranks_with_evidence};
    struct hg_facts facts;
    hg_facts_gather(&facts, job);
    report->step = facts.pace.step;
    report->step_us = facts.pace.recent_us;
    report->usual_step_us = facts.pace.usual_us;
    struct hg_diagnosis d = {.job = job, .facts = &facts, .report = report};
    d.blame = HG_ARENA_NEW(&d.arena, struct hg_blame, job->rank_count);
    hg_run_rules(&d);
    enum outcome outcome = is_odd ? check_pairs(&d, is_odd) : DIAGNOSED;

    // Hosts are judged by every finding, before those past the first few are folded.
    HG_SCOPED hg_host_notes host_notes = {0};
    hg_report_conclude(report);
    hg_find_rank_statuses(&d);
    hg_find_bad_hosts(&d, &host_notes);
    hg_fold_findings(&d);
    hg_add_victims(&d);
    hg_find_incidents(&d);
    hg_word_report(&d, &host_notes);

    HG_EACH(finding, report->findings) {
        (*finding)->stuck = NULL;
        (*finding)->detail = NULL;
    }
    free(d.notes.items);
    free(d.entered.items);
    free(d.lacking_dumps.items);
    free(d.wrong_after_mismatch.items);
    hg_map_free(&d.blamed_comms);
    hg_graph_free(&d.graph);
    hg_arena_free(&d.arena);
    hg_facts_free(&facts);
    if (outcome != DIAGNOSED)
        hg_report_free(report);
    return outcome;
}

void hg_diagnose(struct hg_job *job, struct hg_report *report) {
    enum outcome outcome = hg_has_wide_launches(job) ? HAS_ODD_RANKS : NEEDS_EVERY_PAIR;
    bool *is_odd = NEW(bool, job->rank_count);
    for (int tries = 0; outcome == HAS_ODD_RANKS && tries < HG_TRIES_WITH_PACKED_PAIRS; tries++) {
        hg_unpack_needed(job, is_odd);
        outcome = diagnose(job, is_odd, report);
    }
    free(is_odd);
    if (outcome == DIAGNOSED)
        return;
    if (hg_has_wide_launches(job))
        hg_unpack_job(job);
    diagnose(job, NULL, report);
}
