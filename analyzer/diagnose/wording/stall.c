// Live ranks that have not got to an operation, or not out of it.
#include "diagnose/facts/idleness.h"
#include "diagnose/facts/workers.h"
#include "kernels.h"
#include "outside.h"
#include "stacks.h"
#include "wording.h"

#include <string.h>

static bool has_open_group(const struct hg_diagnosis *d, const struct hg_rank *rank) {
    HG_EACH(wait, hg_state_of(d->facts, rank)->waits) {
        if (wait->op.in_open_group)
            return true;
    }
    return false;
}

static struct hg_words say_idle_state(const struct hg_diagnosis *d,
                                      const struct hg_graph_node *node,
                                      const struct hg_thread_view *view) {
    const struct hg_rank *rank = node->rank;
    if (hg_state_of(d->facts, rank)->came_late)
        return hg_words("came only after its peers had given up");
    if (!rank->evidence->sees.ages)
        return hg_words("is behind its peers");
    // The recorder has followed its work over the whole wait, which says more than one sample.
    struct hg_words load = !hg_process_of(rank)->watched_us ? hg_say_load(view)
                           : hg_has_worked_lately(rank)
                               ? hg_words("%s, past HANGAR_MAX_PAUSE,", hg_say_work(rank).text)
                               : hg_words(hg_is_busy(view) ? "polling" : "idle");
    if (hg_process_of(rank)->worked_us && !hg_has_worked_lately(rank))
        return hg_words("%s for %s, after work outside NCCL", load.text,
                        hg_say_duration(hg_elapsed(hg_process_of(rank)->worked_us,
                                                   hg_last_seen_us(rank->evidence)))
                            .text);
    uint64_t quiet_us =
        hg_elapsed(hg_process_of(rank)->progress_us, hg_last_seen_us(rank->evidence));
    return hg_words("%s for %s, %s", load.text[0] ? load.text : "silent",
                    hg_say_duration(quiet_us).text,
                    has_open_group(d, rank) ? "in a group that it has not ended" : "outside NCCL");
}

static void add_stall_facts(const struct hg_diagnosis *d, struct hg_finding *finding,
                            const struct hg_graph_node *node) {
    const struct hg_wait *wait = node->wait;
    struct hg_thread_view view = hg_view_thread(node->rank, hg_expected_thread(node));
    if (finding->kind == HG_CUDA_BLOCKED) {
        hg_add_rank_fact(finding, node->rank,
                         "blocked in CUDA while a collective of its process runs");
    } else if (node->type == HG_IDLE_RANK && finding->kind == HG_GPU_STALL) {
        hg_add_rank_fact(finding, node->rank, "earlier work on its GPU has not finished");
        hg_add_stack_facts(finding, &view);
        hg_advise_on_gpu(finding, node->rank, hg_add_kernel_facts(d, finding, node->rank, 0));
        return;
    } else if (node->type == HG_IDLE_RANK) {
        hg_add_rank_fact(finding, node->rank, say_idle_state(d, node, &view).text);
    } else if (finding->kind == HG_TEARDOWN_STALL) {
        uint32_t graphs = wait->member->comm->graphs;
        hg_add_rank_fact(finding, node->rank,
                         hg_words("%u live CUDA %s the communicator", graphs,
                                  hg_plural(graphs, "graph holds", "graphs hold"))
                             .text);
    } else {
        hg_add_rank_fact(
            finding, node->rank,
            wait->op.result == HG_CUDA_ERROR
                ? "its GPU reported an error"
                : hg_words("enqueued it%s; earlier work on its GPU has not finished",
                           node->rank->evidence->sees.ages
                               ? hg_words(" %s ago", hg_say_duration(wait->age_us).text).text
                               : "")
                      .text);
        hg_advise_on_gpu(finding, node->rank,
                         hg_add_kernel_facts(d, finding, node->rank, wait->op.stream));
        return;
    }
    hg_add_stack_facts(finding, &view);
    hg_add_awaited_kernel_facts(d, finding, node->rank, &view);
    if (hg_process_of(node->rank)->fate >= HG_EXITED &&
        hg_state_of(d->facts, node->rank)->end == HG_ENDED_EARLY)
        hg_add_fact(finding, "", "it %s, but only after the hang had begun",
                    hg_say_end(hg_process_of(node->rank)).text);
}

static void advise_on_stall(struct hg_finding *finding, const struct hg_graph_node *node) {
    struct hg_thread_view view = hg_view_thread(node->rank, hg_expected_thread(node));
    struct hg_words who = hg_say_ranks(&finding->culprits), frame = hg_say_frame(&view);
    bool loads_code =
        view.place == HG_IN_LAUNCH ||
        !(strstr(view.call, "Mem") || strstr(view.call, "Free") || strstr(view.call, "lloc"));
    if (finding->kind == HG_CUDA_BLOCKED && loads_code)
        hg_set_action(
            finding,
            "Run that kernel once before the collective, or set CUDA_MODULE_LOADING=EAGER.");
    else if (finding->kind == HG_CUDA_BLOCKED)
        hg_set_action(
            finding,
            "Move that CUDA call to where no collective is in flight, or do it during warm-up.");
    else if (node->type == HG_LAUNCH_NODE && finding->kind == HG_TEARDOWN_STALL)
        hg_set_action(finding, "Release the CUDA graphs of %s before destroying the communicator.",
                      who.text);
    else if (node->type == HG_IDLE_RANK && view.place >= HG_AWAITS_GPU &&
             view.place != HG_BLOCKING_CUDA)
        hg_set_action(finding, "Rank %d waits for GPU work that is not NCCL's.%s",
                      node->rank->number,
                      finding->kernels.count ? "" : " `hangar run --cupti` names the kernel.");
    else if (node->type == HG_IDLE_RANK && hg_has_left_script(view.thread))
        hg_set_action(finding,
                      "Find why rank %d left its script before its peers, as by sys.exit(). Is the "
                      "data split evenly?",
                      node->rank->number);
    else if (node->type == HG_IDLE_RANK && hg_has_worked_lately(node->rank))
        hg_set_action(finding,
                      "If so long a pause is expected, raise HANGAR_MAX_PAUSE or declare it.");
    else if (node->type == HG_IDLE_RANK && !hg_process_of(node->rank)->watched_us &&
             hg_is_busy(&view))
        hg_set_action(
            finding,
            "%s still working, so the job may recover. If this is expected, raise the timeout.",
            hg_plural(finding->culprits.count, "It is", "They are"));
    else if (node->type == HG_IDLE_RANK && hg_blocked_child(&view))
        hg_set_action(finding, "Look at what %s, a child of rank %d, waits for%s%s.",
                      hg_say_child(hg_blocked_child(&view)).text, node->rank->number,
                      frame.text[0] ? " at " : "", frame.text);
    else if (node->type == HG_IDLE_RANK && frame.text[0])
        hg_set_action(finding, "Look at what %s waits for at %s.",
                      hg_words("rank %d", node->rank->number).text, frame.text);
    else if (node->type == HG_IDLE_RANK)
        hg_set_action(finding, "Look at what %s %s doing outside NCCL.", who.text,
                      hg_plural(finding->culprits.count, "is", "are"));
}

static struct hg_words say_stall(enum hg_verdict kind, const struct hg_graph_node *node,
                                 const char *who, size_t count) {
    const struct hg_op *op = &node->wait->op;
    struct hg_words name = hg_say_wait(node->wait);
    const struct hg_rank *waiter = node->wait->member->rank;
    if (node->type == HG_IDLE_RANK && hg_is_p2p(op->kind))
        name = hg_words("the %s that rank %d waits for",
                        hg_name(&hg_kinds, hg_counterpart(op->kind)), waiter->number);
    if (kind == HG_CUDA_BLOCKED)
        return hg_words("%s %s in a CUDA call that waits for a collective that needs it", who,
                        hg_plural(count, "is", "are"));
    if (kind == HG_GPU_STALL)
        return hg_words("the GPU of %s never %s %s", who,
                        op->result == HG_CUDA_ERROR ? "finished" : "reached", name.text);
    if (kind == HG_TEARDOWN_STALL)
        return node->type == HG_LAUNCH_NODE ? hg_words("%s cannot finish %s", who, name.text)
                                            : hg_words("%s never joined %s", who, name.text);
    if (kind == HG_INIT_STALL && !hg_moves_data(op->kind))
        return hg_words("%s never joined %s", who, name.text);
    if (node->wait->kernel && node->wait->kernel->is_guessed)
        return hg_words("%s %s stopped on the host, while other GPUs wait in kernels", who,
                        hg_plural(count, "has", "have"));
    if (node->wait->kernel && node->wait->kernel->candidates.count == 1 &&
        node->wait->kernel->candidates.items->is_replay)
        return hg_words("%s never began the CUDA graph replay in which %s peers wait", who,
                        hg_plural(count, "its", "their"));
    if (node->wait->kernel)
        return hg_words("%s never launched %s, in which %s peers wait", who, name.text,
                        hg_plural(count, "its", "their"));
    return hg_words("%s never issued %s", who, name.text);
}

void hg_word_stall(const struct hg_diagnosis *d, struct hg_finding *finding) {
    const struct hg_stall_detail *detail = finding->detail;
    const hg_graph_nodes *nodes = &detail->nodes;
    hg_set_summary(finding, "%s",
                   say_stall(finding->kind, nodes->items[0], hg_say_ranks(&finding->culprits).text,
                             finding->culprits.count)
                       .text);
    for (size_t i = 0; i < HG_MIN(nodes->count, HG_RANKS_SHOWN); i++)
        if (i == 0 || nodes->items[i]->rank != nodes->items[i - 1]->rank)
            add_stall_facts(d, finding, nodes->items[i]);
    hg_add_stuck_fact(finding);
    if (finding->kind == HG_INIT_STALL && hg_moves_data(finding->op.kind))
        hg_add_fact(finding, "", "the call itself waits, because it makes their first connection");
    if (detail->one_thread_for_several)
        hg_set_action(
            finding,
            "One thread drives several ranks here. Put the calls for all of them in one group.");
    else if (finding->kind != HG_GPU_STALL)
        advise_on_stall(finding, nodes->items[0]);
}

void hg_word_library(const struct hg_diagnosis *d, struct hg_finding *finding) {
    (void)d;
    const struct hg_wait *wait = finding->stuck;
    const struct hg_rank *rank = wait->member->rank;
    const struct hg_process *process = hg_process_of(rank);
    hg_set_summary(finding, "%s %s stuck inside %s, with no cause outside the library",
                   hg_say_ranks(&finding->culprits).text,
                   hg_plural(finding->culprits.count, "is", "are"), hg_say_op_name(&wait->op).text);
    hg_add_rank_fact(finding, rank,
                     hg_words("in the call for %s; %s on %s", hg_say_duration(wait->age_us).text,
                              hg_say_version(process->library_version).text, process->architecture)
                         .text);
    struct hg_thread_view view = hg_view_thread(rank, wait->op.thread);
    hg_add_stack_facts(finding, &view);
    hg_add_stuck_fact(finding);
    hg_set_action(
        finding,
        "Try another NCCL version, and report this with the dump's native stack (`hangar show`).");
}
