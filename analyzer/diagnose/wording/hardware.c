// What the nodes' own hardware adds to a finding, and what could not be read of it.
#include "diagnose/facts/hardware.h"
#include "support/hardware_words.h"
#include "support/safe_text.h"
#include "waiting.h"
#include "wording.h"

#include <string.h>

void hg_word_failed_part(const struct hg_diagnosis *d, struct hg_finding *finding) {
    hg_set_summary(finding, "%s %s it", hg_say_ranks(&finding->culprits).text,
                   hg_plural(finding->culprits.count, "uses", "use"));
    for (size_t i = 0; i < HG_MIN(finding->culprits.count, HG_RANKS_SHOWN); i++)
        hg_add_rank_fact(finding, &d->job->ranks[finding->culprits.items[i]],
                         "uses the part that failed");
    if (finding->stuck)
        hg_add_stuck_fact(finding);
    hg_set_action(finding, "Check the hardware of %s.", hg_say_ranks(&finding->culprits).text);
}

static struct hg_words say_when(const struct hg_finding *finding,
                                const struct hg_hardware_event *event,
                                const struct hg_rank *reporter, enum hg_event_timing timing) {
    const struct hg_wait *stuck = finding ? finding->stuck : NULL;
    if (!event->time_us)
        return hg_words("%s", "");
    if (event->preexisting || event->latest_us < hg_process_of(reporter)->started_us)
        return hg_words(" before the job began");
    if (timing == HG_EVENT_EARLIER)
        return hg_words(", and the job ran on");
    if (!stuck || !stuck->member->rank->evidence->sees.ages)
        return hg_words("%s", timing == HG_EVENT_LATER ? " after the job had stopped" : "");
    uint64_t stall_us = hg_wait_began_us(stuck), first_us = hg_job_time(reporter, event->time_us);
    uint64_t latest_us = hg_job_time(reporter, event->latest_us);
    uint64_t time_us = latest_us <= stall_us ? latest_us : first_us;
    if (time_us + HG_SAME_MOMENT_US < stall_us)
        return hg_words(" %s before the stall", hg_say_duration(stall_us - time_us).text);
    if (time_us > stall_us + HG_SAME_MOMENT_US)
        return hg_words(" %s into the stall", hg_say_duration(time_us - stall_us).text);
    return hg_words(" as the stall began");
}

static struct hg_words say_event(const struct hg_finding *finding,
                                 const struct hg_hardware_event *event,
                                 const struct hg_rank *reporter, enum hg_event_timing timing) {
    bool has_recovered = event->ended_us && timing != HG_EVENT_EARLIER;
    return hg_words(
        "%s%s%s", hg_say_hardware_event(event, hg_process_of(reporter)->host).text,
        say_when(finding, event, reporter, timing).text,
        has_recovered
            ? hg_words(", for %s",
                       hg_say_duration(hg_elapsed(event->latest_us, event->ended_us)).text)
                  .text
            : "");
}

// NCCL warns of each transport that it cannot use, and goes on with another.
static bool is_from_init(const struct hg_rank *rank, uint64_t warning_us) {
    HG_EACH(member, rank->members) {
        uint64_t ready_us = (*member)->comm->ready_us;
        if (ready_us && !hg_is_stale(ready_us, warning_us))
            return warning_us < hg_process_of(rank)->completed_us;
    }
    return false;
}

// The one that came with its error, or else the latest if it has completed little since. Or NULL.
static const char *warning_of(const struct hg_finding *finding, const struct hg_rank *rank) {
    if (!rank->evidence)
        return NULL;
    const struct hg_process *process = hg_process_of(rank);
    const struct hg_hardware_status *status = rank->evidence->snapshot.hardware;
    if (process->error_text[0])
        return process->error_text;
    bool is_recent = status && status->warning_us + HG_HARDWARE_SLACK_US >= process->completed_us;
    if (!is_recent || (!finding->hardware.count && is_from_init(rank, status->warning_us)))
        return NULL;
    return status->warning[0] ? status->warning : NULL;
}

static bool is_quoted(const struct hg_finding *finding, const char *text) {
    HG_EACH(fact, finding->evidence) {
        if (strstr(fact->text, text))
            return true;
    }
    return false;
}

// NCCL's warning on a failed transfer names the adapter, the peer and the status.
static void add_nccl_warning(const struct hg_diagnosis *d, struct hg_finding *finding) {
    size_t count = finding->culprits.count ? finding->culprits.count : (size_t)d->job->rank_count;
    bool is_of_network = hg_verdict_has(finding->kind, HG_ALL_ENTERED) ||
                         finding->form == HG_FORM_nccl_error || finding->kind == HG_INIT_STALL;
    for (size_t i = 0; is_of_network && i < count; i++) {
        const struct hg_rank *rank =
            &d->job->ranks[finding->culprits.count ? finding->culprits.items[i] : (int)i];
        const char *warning = warning_of(finding, rank);
        if (!warning)
            continue;
        if (!is_quoted(finding, warning))
            hg_add_fact(finding, "NCCL", "the last warning on rank %d: %s", rank->number, warning);
        return;
    }
}

static struct hg_words say_address(const struct hg_hardware_part *part) {
    if (!part->bus_id[0] || part->index < 0)
        return hg_words("%s", "");
    return hg_words(" [%s%s%s]", part->bus_id, part->uuid[0] ? ", " : "", part->uuid);
}

// Ahead of the others, so that a short report keeps them.
static void add_facts(struct hg_finding *finding) {
    size_t others = finding->evidence.count, shown = 0, left_out = 0;
    HG_EACH(evidence, finding->hardware) {
        if (evidence->severity == HG_SEVERITY_INFO && shown)
            continue;
        if (shown == HG_HARDWARE_SHOWN) {
            left_out++;
            continue;
        }
        hg_add_fact(finding, shown++ ? "" : "hardware", "%s%s%s", evidence->text,
                    evidence->severity == HG_SEVERITY_APPLICATION
                        ? ", which is usually the job's own doing"
                        : "",
                    evidence->explains ? say_address(&evidence->event.part).text : "");
    }
    if (left_out)
        hg_add_fact(finding, "", "and %zu more", left_out);
    struct hg_fact *facts = finding->evidence.items, own[HG_HARDWARE_SHOWN + 1];
    size_t count = finding->evidence.count - others;
    if (count && finding->hardware.items[0].timing <= HG_EVENT_UNDATED) {
        memcpy(own, facts + others, count * sizeof *facts);
        memmove(facts + count, facts, others * sizeof *facts);
        memcpy(facts, own, count * sizeof *facts);
    }
}

void hg_word_hardware(const struct hg_diagnosis *d, struct hg_finding *finding) {
    const struct hg_hardware_evidence *cause = NULL;
    bool has_several = false;
    HG_EACH(evidence, finding->hardware) {
        const char *host = hg_process_of(evidence->reporter)->host;
        evidence->text = hg_safe_format(
            "%s", say_event(finding, &evidence->event, evidence->reporter, evidence->timing).text);
        has_several |=
            cause && evidence->explains && strcmp(host, hg_process_of(cause->reporter)->host) != 0;
        cause = !cause && evidence->explains ? evidence : cause;
    }
    add_facts(finding);
    add_nccl_warning(d, finding);
    if (!cause)
        return;
    if (finding->form != HG_FORM_failed_part)
        hg_set_summary(finding, "%s: %s", cause->text, finding->summary);
    else if (hg_ranks_include(&cause->ranks, &finding->culprits))
        hg_set_summary(finding, "%s, and %s", cause->text, finding->summary);
    else
        hg_set_summary(finding, "%s, and more parts of %s failed", cause->text,
                       hg_say_ranks(&finding->culprits).text);
    if (has_several && cause->severity != HG_SEVERITY_FATAL)
        hg_set_action(
            finding,
            "Parts of several nodes failed together. Check what they share, such as a switch.");
    else if (cause->timing == HG_EVENT_CURRENT)
        hg_set_action(finding, "%s",
                      hg_say_repair(&cause->event, hg_process_of(cause->reporter)->host).text);
}

static void note_other_events(const struct hg_diagnosis *d) {
    size_t count = 0;
    HG_EACH(entry, d->facts->hardware->events) {
        const struct hg_node_event *event = *entry;
        if (event->is_in_finding ||
            event->severity < (event->event.preexisting ? HG_SEVERITY_FAULT : HG_SEVERITY_WARNING))
            continue;
        if (count++ < HG_HARDWARE_SHOWN)
            hg_add_line(&d->report->notes, "Also seen: %s.",
                        say_event(NULL, &event->event, event->reporter, event->timing).text);
    }
    if (count > HG_HARDWARE_SHOWN)
        hg_add_line(&d->report->notes, "%zu more hardware %s in the dumps.",
                    count - HG_HARDWARE_SHOWN,
                    hg_plural(count - HG_HARDWARE_SHOWN, "event is", "events are"));
}

// Empty if all was read, or if the node has no GPU or adapter.
static struct hg_words say_unread(const struct hg_rank *rank) {
    const struct hg_hardware_status *status =
        rank->evidence ? rank->evidence->snapshot.hardware : NULL;
    if (!status)
        return hg_words("%s", "");
    uint64_t gap_us =
        status->checked_us ? hg_elapsed(status->checked_us, hg_process_of(rank)->heartbeat_us) : 0;
    if (gap_us > HG_HARDWARE_SLACK_US)
        return hg_words("the hardware, for the last %s (its monitor had stopped)",
                        hg_say_duration(gap_us).text);
    return hg_words("%s", status->unread);
}

// Only where hardware is in question. Nodes are set up alike, so one stands for the rest.
static void note_unread(const struct hg_diagnosis *d) {
    const hg_ranks *culprits = &d->report->culprits;
    const struct hg_finding *first =
        d->report->findings.count ? d->report->findings.items[0] : NULL;
    if (!first || (first->hardware.count && first->hardware.items[0].explains) ||
        !hg_verdict_has(first->kind, HG_RANK_IS_GONE | HG_ALL_ENTERED | HG_MAY_BE_HARDWARE))
        return;
    for (size_t i = 0; i < (culprits->count ? culprits->count : (size_t)d->job->rank_count); i++) {
        const struct hg_rank *rank = &d->job->ranks[culprits->count ? culprits->items[i] : (int)i];
        struct hg_words unread = say_unread(rank);
        if (unread.text[0]) {
            hg_add_line(&d->report->notes, "Not read on %s: %s.", hg_process_of(rank)->host,
                        unread.text);
            return;
        }
    }
}

void hg_word_hardware_notes(const struct hg_diagnosis *d) {
    note_other_events(d);
    note_unread(d);
}
