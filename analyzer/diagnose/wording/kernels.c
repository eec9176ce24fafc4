#include "kernels.h"

#include "stacks.h"
#include "support/json.h"
#include "support/kernel_names.h"

static bool has_name(const hg_strings *names, const char *name) {
    HG_EACH(known, *names) {
        if (strcmp(*known, name) == 0)
            return true;
    }
    return false;
}

// Empty if they are unknown, or too many to be of use. The caller frees them.
static struct hg_stuck_kernel describe(const struct hg_kernel_wait *kernel) {
    struct hg_stuck_kernel named = {.age_us = kernel->wait.age_us};
    bool all_known = true;
    HG_EACH(candidate, kernel->candidates) {
        if (kernel->awaits_peer && !candidate->lacks_rank)
            continue;
        named.in_replay |= candidate->is_replay;
        all_known &= candidate->names.count > 0;
        HG_EACH(name, candidate->names) {
            if (!has_name(&named.names, *name))
                hg_add_line(&named.names, "%s", *name);
        }
    }
    if (!all_known || named.names.count > HG_MOST_CANDIDATES) {
        hg_strings_free(&named.names);
        named.names = (hg_strings){0};
    }
    return named;
}

static struct hg_words say_kernel(const struct hg_stuck_kernel *named) {
    const char *of = named->in_replay ? " of a CUDA graph" : "";
    if (named->names.count == 1)
        return hg_words("kernel %s%s",
                        hg_shorten_kernel(named->names.items[0], HG_KERNEL_IN_SENTENCE).text, of);
    if (named->names.count)
        return hg_words("one of %zu kernels%s", named->names.count, of);
    return hg_words(named->in_replay ? "a CUDA graph replay" : "a kernel that is not NCCL's");
}

struct hg_words hg_say_kernel_wait(const struct hg_kernel_wait *kernel) {
    struct hg_stuck_kernel named = describe(kernel);
    struct hg_words words = say_kernel(&named);
    hg_strings_free(&named.names);
    return words;
}

struct hg_words hg_say_wait(const struct hg_wait *wait) {
    return wait->kernel ? hg_say_kernel_wait(wait->kernel) : hg_say_op_name(&wait->op);
}

static bool is_named_already(const struct hg_finding *finding, int rank) {
    HG_EACH(named, finding->kernels) {
        if (hg_ranks_have(&named->ranks, rank))
            return true;
    }
    return false;
}

static void add_kernel(struct hg_finding *finding, struct hg_stuck_kernel named,
                       const hg_ranks *ranks) {
    hg_ranks_merge(&named.ranks, ranks);
    *ADD(finding->kernels) = named;
    struct hg_words who = hg_say_ranks(ranks), age = hg_say_duration(named.age_us);
    const char *has = hg_plural(ranks->count, "has", "have");
    if (named.names.count == 1) {
        hg_add_fact(finding, "kernel", "%s",
                    hg_shorten_kernel(named.names.items[0], HG_KERNEL_IN_LINE).text);
        hg_add_fact(finding, "", "%s %s been in it for %s%s", who.text, has, age.text,
                    named.in_replay ? ", in a CUDA graph replay" : "");
        return;
    }
    hg_add_fact(finding, "kernel", "%s %s been in %s for %s%s", who.text, has,
                say_kernel(&named).text, age.text, named.names.count ? ":" : "");
    HG_EACH(name, named.names)
        hg_add_fact(finding, "", "%s", hg_shorten_kernel(*name, HG_KERNEL_IN_LINE).text);
}

static bool have_same_names(const struct hg_stuck_kernel *a, const struct hg_stuck_kernel *b) {
    HG_EACH(name, a->names) {
        if (!has_name(&b->names, *name))
            return false;
    }
    return a->names.count == b->names.count && a->in_replay == b->in_replay;
}

// Ranks in the same kernel share one entry, and its lines.
static bool add_kernel_once(struct hg_finding *finding, struct hg_stuck_kernel named,
                            const hg_ranks *ranks) {
    HG_EACH(known, finding->kernels) {
        if (!have_same_names(known, &named))
            continue;
        hg_ranks_merge(&known->ranks, ranks);
        hg_strings_free(&named.names);
        return known->names.count > 0;
    }
    add_kernel(finding, named, ranks);
    return named.names.count > 0;
}

static bool have_same_candidates(const struct hg_kernel_wait *a, const struct hg_kernel_wait *b) {
    bool same = a->candidates.count == b->candidates.count && a->awaits_peer == b->awaits_peer;
    for (size_t i = 0; same && i < a->candidates.count; i++)
        same = a->candidates.items[i].id == b->candidates.items[i].id;
    return same;
}

static hg_ranks ranks_like(const struct hg_diagnosis *d, const struct hg_finding *finding,
                           const struct hg_kernel_wait *kernel) {
    hg_ranks ranks = {0};
    *ADD(ranks) = kernel->rank->number;
    HG_EACH(number, *(finding->culprits.count ? &finding->culprits : &finding->victims)) {
        const struct hg_kernel_wait *other = hg_blocking_kernel(d->facts, &d->job->ranks[*number]);
        if (other && have_same_candidates(kernel, other))
            *ADD(ranks) = *number;
    }
    hg_ranks_sort_unique(&ranks);
    return ranks;
}

static bool add_rank_kernel(const struct hg_diagnosis *d, struct hg_finding *finding,
                            const struct hg_rank *rank, uint64_t stream,
                            const struct hg_kernel_wait *kernel) {
    struct hg_thread_view view = hg_view_thread(rank, 0);
    struct json_object *exact = hg_unfinished_kernel(&view, stream);
    if (exact) {
        struct hg_stuck_kernel named = {.age_us = hg_json_number(exact, "age_us")};
        hg_add_line(&named.names, "%s", hg_json_text(exact, "name"));
        return add_kernel_once(finding, named, &(hg_ranks){&(int){rank->number}, 1, 1});
    }
    if (!kernel)
        return false;
    HG_SCOPED hg_ranks ranks = ranks_like(d, finding, kernel);
    return add_kernel_once(finding, describe(kernel), &ranks);
}

bool hg_add_kernel_facts(const struct hg_diagnosis *d, struct hg_finding *finding,
                         const struct hg_rank *rank, uint64_t stream) {
    return add_rank_kernel(d, finding, rank, stream, hg_main_kernel(d->facts, rank));
}

void hg_add_awaited_kernel_facts(const struct hg_diagnosis *d, struct hg_finding *finding,
                                 const struct hg_rank *rank, const struct hg_thread_view *view) {
    const struct hg_kernel_wait *kernel = hg_blocking_kernel(d->facts, rank);
    if (kernel || view->place >= HG_AWAITS_GPU)
        add_rank_kernel(d, finding, rank, 0, kernel);
}

void hg_advise_on_gpu(struct hg_finding *finding, const struct hg_rank *rank, bool is_named) {
    if (is_named)
        hg_set_action(finding,
                      "Find why that kernel does not end on rank %d. Suspect the GPU if the host's "
                      "kernel log has an Xid error.",
                      rank->number);
    else
        hg_set_action(finding,
                      "Rerun under `hangar run%s` to name the kernel, and look for Xid errors in "
                      "the host's kernel log.",
                      rank->evidence->sees.ages ? " --cupti" : "");
}

void hg_word_kernel_waits(const struct hg_diagnosis *d, struct hg_finding *finding) {
    size_t shown = 0;
    HG_EACH(collective, d->graph.kernel_collectives) {
        const struct hg_kernel_wait *kernel = (*collective)->node->wait->kernel;
        if (shown == HG_RANKS_SHOWN || !hg_ranks_have(&finding->victims, kernel->rank->number))
            continue;
        // The GPU with the fewest candidates narrows them down for all.
        HG_EACH(other, (*collective)->kernels)
            kernel = (*other)->candidates.count < kernel->candidates.count ? *other : kernel;
        HG_SCOPED hg_ranks ranks = hg_ranks_in_kernel(*collective);
        add_kernel_once(finding, describe(kernel), &ranks);
        shown++;
    }
    const struct hg_wait *stuck = finding->stuck;
    const struct hg_kernel_wait *kernel = stuck ? stuck->kernel : NULL;
    // The operation may only seem to have all its members, while a kernel before it is stuck.
    if (stuck && stuck->op.start_presumed && hg_verdict_has(finding->kind, HG_ALL_ENTERED) &&
        hg_add_kernel_facts(d, finding, stuck->member->rank, stuck->op.stream))
        hg_add_fact(finding, "", "or in the operation: the replay does not show which");
    if (kernel && !is_named_already(finding, kernel->rank->number))
        add_kernel_once(finding, describe(kernel), &(hg_ranks){&(int){kernel->rank->number}, 1, 1});
}

void hg_word_skipped_kernel(const struct hg_diagnosis *d, struct hg_finding *finding) {
    const hg_ranks *culprits = &finding->culprits;
    struct hg_words who = hg_say_ranks(culprits);
    hg_set_summary(finding, "%s skipped %s, and %s for the ranks that are in it", who.text,
                   hg_say_wait(finding->stuck).text, hg_plural(culprits->count, "waits", "wait"));
    for (size_t i = 0; i < HG_MIN(culprits->count, HG_RANKS_SHOWN); i++) {
        const struct hg_rank *rank = &d->job->ranks[culprits->items[i]];
        const struct hg_rank_status *status = &d->report->statuses[rank->number];
        hg_add_rank_fact(finding, rank,
                         status->member ? hg_say_call(status->member, &status->op).text
                                        : "has not launched it");
        struct hg_thread_view view = hg_view_thread(rank, 0);
        hg_add_stack_facts(finding, &view);
    }
    hg_set_action(finding,
                  "Find why %s did not launch that kernel before this call. If it is not meant to, "
                  "look at the kernel itself.",
                  who.text);
}

void hg_word_stuck_kernels(const struct hg_diagnosis *d, struct hg_finding *finding) {
    const hg_ranks *ranks = &((const struct hg_ranks_detail *)finding->detail)->ranks;
    const struct hg_kernel_wait *kernel = finding->stuck->kernel;
    hg_set_summary(finding, "the %s of %s %s still in %s", hg_plural(ranks->count, "GPU", "GPUs"),
                   hg_say_ranks(ranks).text, hg_plural(ranks->count, "is", "are"),
                   hg_say_kernel_wait(kernel).text);
    struct hg_thread_view view = hg_view_thread(kernel->rank, kernel->wait.op.thread);
    hg_add_rank_fact(finding, kernel->rank, "waits for its GPU");
    hg_add_stack_facts(finding, &view);
    bool is_named = hg_add_kernel_facts(d, finding, kernel->rank, kernel->wait.op.stream);
    if (finding->kind == HG_INCONCLUSIVE)
        hg_set_action(finding, "The kernel may only be a long one. Dump again after the timeout.");
    else if (finding->kind == HG_JOB_STALL)
        hg_set_action(finding, "No rank is seen to be missing from that kernel. Suspect the kernel "
                               "itself, its arguments, or a link that it uses.");
    else
        hg_advise_on_gpu(finding, kernel->rank, is_named);
}
