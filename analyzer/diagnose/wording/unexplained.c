// Trouble that no wait leads from to a cause.
#include "kernels.h"
#include "stacks.h"

void hg_word_stuck_wait(const struct hg_diagnosis *d, struct hg_finding *finding) {
    const struct hg_stuck_wait_detail *detail = finding->detail;
    struct hg_words name = hg_say_op_name(&finding->op), absent = hg_say_ranks(&detail->absent),
                    queued = hg_say_ranks(&detail->queued);
    if (finding->kind == HG_HOST_STALL) {
        hg_set_summary(finding, "%s never issued %s, but %s with other communicators", absent.text,
                       name.text, hg_plural(detail->absent.count, "goes on", "go on"));
        hg_set_action(finding, "Look for a loop that only %s %s still in.", absent.text,
                      hg_plural(detail->absent.count, "is", "are"));
    } else if (finding->kind == HG_GPU_STALL) {
        hg_set_summary(finding, "no GPU of %s has reached %s", queued.text, name.text);
        bool named =
            hg_add_kernel_facts(d, finding, finding->stuck->member->rank, finding->op.stream);
        hg_set_action(finding, "All are in earlier GPU work, so suspect that kernel, not a node.%s",
                      named ? "" : " `hangar run --cupti` names it.");
    } else {
        hg_set_summary(finding, "%s is stuck, and the evidence does not say why", name.text);
        if (detail->absent.count)
            hg_add_fact(finding, "not issued", "%s", absent.text);
        if (detail->queued.count)
            hg_add_fact(finding, "not started", "%s", queued.text);
        hg_set_action(finding,
                      "Run `hangar dump` on every node while the job hangs, and analyze again.");
    }
    hg_add_stuck_fact(finding);
}

void hg_word_nccl_error(const struct hg_diagnosis *d, struct hg_finding *finding) {
    (void)d;
    const struct hg_ranks_detail *detail = finding->detail;
    hg_set_summary(finding, "NCCL reported %s, and nothing recorded explains it",
                   hg_name(&hg_results, (unsigned)detail->number));
    hg_add_fact(finding, "reported by", "%s; the rank that reports an error is often its victim",
                hg_say_ranks(&detail->ranks).text);
    hg_set_action(finding,
                  "Read those ranks' logs with NCCL_DEBUG=WARN, and collect every rank's dump.");
}

void hg_word_unrecorded_wait(const struct hg_diagnosis *d, struct hg_finding *finding) {
    const struct hg_unrecorded_wait_detail *detail = finding->detail;
    bool for_id = finding->kind == HG_INIT_STALL;
    hg_set_summary(finding, "%s %s waiting for %s", hg_say_ranks(&detail->waiting).text,
                   hg_plural(detail->waiting.count, "is", "are"),
                   for_id ? "a communicator's unique id"
                          : "work whose progress Hangar cannot follow");
    for (size_t i = 0; i < HG_MIN(detail->elsewhere.count, HG_RANKS_SHOWN); i++) {
        const struct hg_rank *rank = &d->job->ranks[detail->elsewhere.items[i]];
        struct hg_thread_view view = hg_view_thread(rank, 0);
        hg_add_rank_fact(finding, rank, "is not waiting with them");
        hg_add_stack_facts(finding, &view);
    }
    hg_set_action(finding,
                  for_id
                      ? "Look at the rank that should publish the id: the new communicator's first."
                      : "Preload Hangar with HANGAR_GRAPHS=1, and compare the ranks' stacks with "
                        "`hangar show`.");
}

void hg_word_weak_evidence(const struct hg_diagnosis *d, struct hg_finding *finding) {
    (void)d;
    hg_set_summary(finding, "this evidence singles out no rank, and cannot rule out a hang");
    hg_set_action(finding,
                  "Collect Flight Recorder dumps, or run the job again under `hangar run`.");
}
