// Why the hosts of some culprits are not listed as bad.
#include "wording.h"

static struct hg_words say_reason(const struct hg_job *job, const struct hg_host_note *note) {
    static const char *const reasons[] = {
        [HG_HOST_UNKNOWN] =
            "the evidence names none, and Hangar does not guess. The scheduler knows the node",
        [HG_HOST_PARTLY_FROZEN] = "other ranks on the same host kept running",
        [HG_HOST_CUDA_ERROR] = "a CUDA error is usually the job's own. Look for an Xid",
        [HG_HOST_APPLICATION_XID] = "its GPU's Xid is one that the job's own code causes",
        [HG_HOST_SHARED_FAULT] =
            "parts of several nodes failed together, which points to a switch that they share",
        [HG_HOST_MANY_GPUS] = "GPUs stall on several hosts, which points to the job's kernel",
        [HG_HOST_GPU_MAY_WAIT] = "its GPU may be in a kernel that waits for another culprit",
        [HG_HOST_SHARED_KERNEL] = "other GPUs are in the same kernel, and may wait for each other",
        [HG_HOST_PEER_IS_ABSENT] =
            "its GPU may be in a kernel that waits for a rank that is stalled, gone or unseen",
        [HG_HOST_PEER_MAY_SKIP] = "its GPU may be in a kernel that its one peer has skipped",
        [HG_HOST_FABRIC] = "the stalled links share no host, which points to the fabric",
        [HG_HOST_ADDRESS] = "it is an address, not a node's name",
        [HG_HOST_UNSAFE_NAME] = "its name is not safe to paste in a shell",
        [HG_HOST_CUT_NAME] = "its name may have been cut short",
        [HG_HOST_VAGUE_NAME] = "that does not name one node",
    };
    switch (note->reason) {
    case HG_HOST_NOT_HARDWARE:
        return note->kind == HG_CORRUPTION
                   ? hg_words("a wrong result may have been spoilt on another host")
                   : hg_words("the verdict %s does not point to hardware",
                              hg_name(&hg_verdicts, note->kind));
    case HG_HOST_UNSURE:
        return hg_words("%s confidence is too little to drain a node",
                        hg_name(&hg_confidences, note->confidence));
    case HG_HOST_MAY_BE_BUSY:
        return hg_words(
            "%s may be down, or only busy. If it is up, run `hangar dump` there and analyze again",
            note->name);
    case HG_HOST_EITHER_END:
        return hg_words("the fault may be on %s, on %s or between them. Test both",
                        hg_say_host(&job->ranks[note->link.sender]).text,
                        hg_say_host(&job->ranks[note->link.receiver]).text);
    default: return hg_words("%s", reasons[note->reason]);
    }
}

void hg_word_host_notes(const struct hg_diagnosis *d, const hg_host_notes *notes) {
    hg_strings *lines = &d->report->host_notes;
    for (size_t i = 0; i < HG_MIN(notes->count, HG_HOST_NOTES_SHOWN); i++) {
        const struct hg_host_note *note = &notes->items[i];
        if (note->reason == HG_HOST_TOO_MANY)
            hg_add_line(
                lines,
                "No host is listed: %zu of %zu look bad, which points to something they share.",
                note->bad, note->hosts);
        else if (note->name && note->reason != HG_HOST_MAY_BE_BUSY)
            hg_add_line(lines, "The host of rank %d, %s, looks bad and is left out: %s.",
                        note->ranks.items[0], note->name, say_reason(d->job, note).text);
        else
            hg_add_line(lines, "No host is listed for %s: %s.", hg_say_ranks(&note->ranks).text,
                        say_reason(d->job, note).text);
    }
    if (notes->count > HG_HOST_NOTES_SHOWN)
        hg_add_line(lines, "%zu more such notes are left out.", notes->count - HG_HOST_NOTES_SHOWN);
}
