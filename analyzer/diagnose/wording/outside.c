// Waits and stalls in which no NCCL call is pending.
#include "outside.h"

#include "diagnose/facts/outside.h"
#include "kernels.h"
#include "stacks.h"
#include "support/json.h"

static struct hg_thread_view view_of(const struct hg_rank *rank) {
    return hg_view_thread(rank, hg_usual_thread(rank));
}

static struct hg_words say_at(const struct hg_thread_view *view) {
    struct hg_words frame = hg_say_frame(view);
    return hg_words("%s%s", frame.text[0] ? " at " : "", frame.text);
}

static void add_blocked_facts(const struct hg_diagnosis *d, struct hg_finding *finding,
                              const struct hg_rank *rank) {
    struct hg_thread_view view = view_of(rank);
    struct hg_words quiet = hg_say_duration(
        hg_elapsed(hg_process_of(rank)->progress_us, hg_last_seen_us(rank->evidence)));
    hg_add_rank_fact(finding, rank,
                     hg_words("no NCCL call for %s, %s", quiet.text,
                              hg_has_worked_lately(rank) ? "and still working past HANGAR_MAX_PAUSE"
                                                         : "and no work")
                         .text);
    hg_add_stack_facts(finding, &view);
    hg_add_awaited_kernel_facts(d, finding, rank, &view);
}

// It waits in an operation, or in another library's kernel.
static void add_waiting_facts(const struct hg_diagnosis *d, struct hg_finding *finding,
                              const struct hg_rank *rank) {
    const struct hg_wait *call = hg_state_of(d->facts, rank)->waits.items;
    if (hg_has_stuck_wait(hg_state_of(d->facts, rank)))
        hg_add_rank_fact(finding, rank, hg_say_call(call->member, &call->op).text);
    else
        add_blocked_facts(d, finding, rank);
}

static void word_cause(const struct hg_diagnosis *d, struct hg_finding *finding,
                       const char *library) {
    const hg_ranks *culprits = &finding->culprits;
    struct hg_words who = hg_say_ranks(culprits);
    const struct hg_rank *first = culprits->count ? &d->job->ranks[culprits->items[0]] : NULL;
    if (!first) {
        hg_set_summary(finding, "ranks wait in %s, and the evidence does not say for whom",
                       library);
        hg_set_action(finding,
                      "Compare the ranks' stacks. Hangar takes them unless HANGAR_STACKS=0.");
    } else if (finding->kind == HG_PAUSED) {
        hg_word_work(d, finding, hg_usual_thread(first));
    } else if (finding->kind == HG_MISSING) {
        hg_set_summary(finding, "%s left no evidence, and peers wait in %s", who.text, library);
        hg_set_action(
            finding,
            "Check that the node of %s is up. If it is, run `hangar dump` there and analyze again.",
            who.text);
    } else if (finding->kind == HG_DEADLOCK) {
        hg_set_summary(finding, "%s %s in %s for peers that wait in %s", who.text,
                       hg_plural(culprits->count, "waits", "wait"),
                       hg_has_stuck_wait(hg_state_of(d->facts, first)) ? "NCCL" : "a kernel",
                       library);
        add_waiting_facts(d, finding, first);
        hg_set_action(finding, "Make these two calls in the same order on every rank.");
    } else {
        struct hg_thread_view view = view_of(first);
        hg_set_summary(finding, "%s never joined %s peers, which wait in %s", who.text,
                       hg_plural(culprits->count, "its", "their"), library);
        for (size_t i = 0; i < HG_MIN(culprits->count, HG_RANKS_SHOWN); i++)
            add_blocked_facts(d, finding, &d->job->ranks[culprits->items[i]]);
        hg_set_action(finding, "Look at what rank %d waits for%s.", first->number,
                      say_at(&view).text);
    }
}

void hg_word_outside_wait(const struct hg_diagnosis *d, struct hg_finding *finding) {
    const hg_ranks *waiting = &((const struct hg_outside_wait_detail *)finding->detail)->waiting;
    struct hg_thread_view view = view_of(&d->job->ranks[waiting->items[0]]);
    const char *library = view.library ? view.library : "another library";
    word_cause(d, finding, library);
    hg_add_fact(finding, "outside", "%s %s in %s%s", hg_say_ranks(waiting).text,
                hg_plural(waiting->count, "waits", "wait"), library, say_at(&view).text);
}

void hg_word_file_lock(const struct hg_diagnosis *d, struct hg_finding *finding) {
    const hg_ranks *waiters = &((const struct hg_outside_wait_detail *)finding->detail)->waiting,
                   *culprits = &finding->culprits;
    const struct hg_rank *first = &d->job->ranks[waiters->items[0]];
    struct hg_thread_view view = view_of(first);
    struct hg_words who = hg_say_ranks(waiters);
    const char *wait = hg_plural(waiters->count, "waits", "wait"),
               *file = hg_json_text(view.thread, "awaited_lock");
    if (finding->kind == HG_DEADLOCK) {
        const struct hg_rank *holder = &d->job->ranks[culprits->items[0]];
        bool in_nccl = hg_has_stuck_wait(hg_state_of(d->facts, holder));
        hg_set_summary(finding, "%s %s %s with a file lock that %s %s for",
                       hg_say_ranks(culprits).text, hg_plural(culprits->count, "waits", "wait"),
                       in_nccl ? "in NCCL" : "for peers", who.text, wait);
        add_waiting_facts(d, finding, holder);
        hg_set_action(finding, "Release the lock before this call.");
    } else {
        hg_set_summary(finding, "%s %s for a file lock, and peers wait in NCCL", who.text, wait);
        hg_set_action(finding, "Find the lock's holder with `lslocks` on each node. If there is "
                               "none, remove the lock file that an earlier run has left.");
    }
    add_blocked_facts(d, finding, first);
    if (file[0])
        hg_add_fact(finding, "lock", "%s", file);
}

void hg_word_job_stall(const struct hg_diagnosis *d, struct hg_finding *finding) {
    const hg_sides *places = &((const struct hg_job_stall_detail *)finding->detail)->places;
    struct hg_thread_view view = view_of(&d->job->ranks[places->items[0].ranks.items[0]]);
    const hg_ranks *blocked = &finding->victims;
    struct hg_words who =
        blocked->count == (size_t)d->job->rank_count
            ? hg_words("every rank is")
            : hg_words("%s %s", hg_say_ranks(blocked).text, hg_plural(blocked->count, "is", "are"));
    if (places->count == 1)
        hg_set_summary(finding, "%s blocked %s%s%s", who.text,
                       view.library ? "in " : "outside NCCL", view.library ? view.library : "",
                       say_at(&view).text);
    else
        hg_set_summary(finding, "%s blocked outside NCCL, in %zu places", who.text, places->count);
    for (size_t i = 0; i < HG_MIN(places->count, HG_PLACES_SHOWN); i++) {
        const hg_ranks *ranks = &places->items[i].ranks;
        add_blocked_facts(d, finding, &d->job->ranks[ranks->items[0]]);
        if (places->count > 1 && ranks->count > 1)
            hg_add_fact(finding, "", "%s are all here", hg_say_ranks(ranks).text);
    }
    if (view.place >= HG_AWAITS_GPU)
        hg_set_action(finding,
                      "They wait for GPU work that is not NCCL's, so suspect a kernel "
                      "that all run.%s",
                      finding->kernels.count ? "" : " `hangar run --cupti` names it.");
    else if (view.library && places->count > 1)
        hg_set_action(finding,
                      "Check that every rank makes the same calls to %s, in the same order.",
                      view.library);
    else if (view.library)
        hg_set_action(
            finding,
            "No rank is missing from this wait. Check %s itself, and who else takes part in it.",
            view.library);
    else
        hg_set_action(finding,
                      "Look at what the ranks wait for%s: something that they share, such as "
                      "storage or a service.",
                      say_at(&view).text);
}

// Says where a healthy job's ranks are, unless they are simply running or have finished.
void hg_word_healthy(const struct hg_diagnosis *d) {
    static const struct {
        enum hg_occupation occupation;
        const char *summary, *note;
    } cases[] = {
        {HG_LISTENS, "the job is idle, and waits for requests", "Waiting for requests"},
        {HG_WORKS, "the job is working outside NCCL", "Working"},
        {HG_WAITS_OUTSIDE, "no NCCL call is waiting", "Waiting for peers outside NCCL"},
        {HG_BLOCKED, "no NCCL call is waiting", "Outside NCCL"},
        {HG_UNPLACED, "no NCCL call is waiting", "With no stacks to say where"},
    };
    const hg_ranks *by = hg_occupations(d->facts)->ranks;
    const char *summary = d->job->processes.items[0]->motion == HG_MOVES
                              ? "the job is moving: its counts rose between two reports"
                              : NULL;
    for (size_t i = 0; i < HG_COUNT(cases); i++) {
        const hg_ranks *ranks = &by[cases[i].occupation];
        if (!ranks->count)
            continue;
        const struct hg_rank *rank = &d->job->ranks[ranks->items[0]];
        struct hg_thread_view view = view_of(rank);
        struct hg_words at = say_at(&view);
        bool works = cases[i].occupation == HG_WORKS;
        summary = summary ? summary : cases[i].summary;
        if (rank->evidence->sees.ages)
            hg_add_line(&d->report->notes, "%s: %s%s%s%s%s.", cases[i].note,
                        hg_say_ranks(ranks).text, works ? ", " : "",
                        works ? hg_say_work(rank).text : "",
                        at.text[0] && ranks->count > 1 ? ", the first" : "", at.text);
    }
    d->report->summary =
        hg_format("%s", summary ? summary : "nothing is stuck and nothing disagrees");
}
