// Picks the hosts that a scheduler should avoid. Draining a good one is the worst outcome, so a
// host is listed only when the fault looks like its own, and each doubt is put into words instead.
#include "roll_call.h"

#include "signature.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

struct host {
    const char *name;
    const struct hg_rank *example;
    int ranks;
    int frozen;
    hg_ranks missing;
    bool listed;
};

struct census {
    const struct hg_job *job;
    struct hg_report *report;
    HG_ARRAY(struct host *) hosts;
    struct host **by_rank; // NULL where the evidence names none
};

static void take_census(struct census *census) {
    struct hg_map by_name = {0};
    census->by_rank = NEW(struct host *, census->job->rank_count);
    HG_EACH_RANK(rank, census->job) {
        const char *name = rank->evidence ? hg_process_of(rank)->host : "";
        if (!name[0])
            continue;
        uint64_t key = hg_hash_bytes(0, name, strlen(name));
        struct host *host = hg_map_get(&by_name, key);
        if (!host) {
            host = *ADD(census->hosts) = NEW(struct host, 1);
            *host = (struct host){name, rank};
            hg_map_put(&by_name, key, host);
        }
        host->ranks++;
        host->frozen += census->report->statuses[rank->number].state == HG_RANK_FROZEN;
        census->by_rank[rank->number] = host;
    }
    hg_map_free(&by_name);
}

static void withhold(struct census *census, const hg_ranks *ranks, const char *why) {
    if (ranks->count)
        hg_add_line(&census->report->host_notes, "No host is listed for %s: %s.",
                    hg_say_ranks(ranks).text, why);
}

// One process that stops is a debugger or a signal. All of a node's at once is the node.
static void judge_frozen(struct census *census, const hg_ranks *ranks) {
    hg_ranks alone = {0};
    HG_EACH(rank, *ranks) {
        struct host *host = census->by_rank[*rank];
        if (host->frozen == host->ranks)
            host->listed = true;
        else
            *ADD(alone) = *rank;
    }
    withhold(census, &alone, "other ranks on the same host kept running");
    free(alone.items);
}

// Busy ranks write no dump, so a healthy node can be as silent as a lost one.
static void name_silent_hosts(struct census *census, const hg_ranks *ranks) {
    HG_EACH(rank, *ranks)
        *ADD(census->by_rank[*rank]->missing) = *rank;
    HG_EACH(host, census->hosts) {
        withhold(census, &(*host)->missing,
                 hg_words("%s may be down, or only busy. If it is up, run `hangar dump` there and "
                          "analyze again",
                          (*host)->name)
                     .text);
        free((*host)->missing.items);
        (*host)->missing = (hg_ranks){0};
    }
}

static bool do_gpus_stall_elsewhere(const struct census *census, const struct host *host) {
    HG_EACH(finding, census->report->findings) {
        for (size_t i = 0; (*finding)->kind == HG_GPU_STALL && i < (*finding)->culprits.count; i++)
            if (census->by_rank[(*finding)->culprits.items[i]] != host)
                return true;
    }
    return false;
}

static void judge_gpus(struct census *census, const hg_ranks *ranks) {
    struct host *host = census->by_rank[ranks->items[0]];
    bool reported_error = false;
    HG_EACH(rank, *ranks)
        reported_error |= census->report->statuses[*rank].op.result == HG_CUDA_ERROR;
    if (reported_error)
        withhold(census, ranks, "a CUDA error is usually the job's own. Look for an Xid");
    else if (do_gpus_stall_elsewhere(census, host))
        withhold(census, ranks, "GPUs stall on several hosts, which points to the job's kernel");
    else
        host->listed = true;
}

static bool is_on_every_link(const struct census *census, const struct hg_finding *finding,
                             const struct host *host) {
    HG_EACH(link, finding->links) {
        if (census->by_rank[link->sender] != host && census->by_rank[link->receiver] != host)
            return false;
    }
    return true;
}

static void judge_links(struct census *census, const struct hg_finding *finding,
                        const hg_ranks *ranks) {
    const struct hg_link *first = finding->links.items;
    struct host *from = census->by_rank[first->sender], *to = census->by_rank[first->receiver];
    bool from_common = is_on_every_link(census, finding, from),
         to_common = is_on_every_link(census, finding, to);
    struct host *common = from_common ? from : to_common ? to : NULL;
    HG_EACH(rank, finding->culprits)
        common = census->by_rank[*rank] == common ? common : NULL;
    if (from_common && to_common && from != to)
        withhold(census, ranks,
                 hg_words("the fault may be on %s, on %s or between them. Test both",
                          first->sender_host, first->receiver_host)
                     .text);
    else if (common)
        common->listed = true;
    else
        withhold(census, ranks, "the stalled links share no host, which points to the fabric");
}

static void judge(struct census *census, const struct hg_finding *finding) {
    enum hg_verdict kind = finding->kind;
    bool like_hardware = kind == HG_VERDICT_FROZEN || kind == HG_MISSING || kind == HG_GPU_STALL ||
                         finding->links.count;
    hg_ranks placed = {0}, unplaced = {0};
    HG_EACH(rank, finding->culprits) {
        bool unseen = !census->job->ranks[*rank].evidence;
        *ADD(*(census->by_rank[*rank] || !(like_hardware || unseen) ? &placed : &unplaced)) = *rank;
    }
    withhold(census, &unplaced,
             "the evidence names none, and Hangar does not guess. The scheduler knows the node");
    if (kind == HG_CORRUPTION)
        withhold(census, &placed, "a wrong result may have been spoilt on another host");
    else if (!like_hardware)
        withhold(census, &placed,
                 hg_words("the verdict %s does not point to hardware", hg_name(&hg_verdicts, kind))
                     .text);
    else if (kind == HG_MISSING)
        name_silent_hosts(census, &placed);
    else if (finding->confidence < HG_HIGH)
        withhold(census, &placed,
                 hg_words("%s confidence is too little to drain a node",
                          hg_name(&hg_confidences, finding->confidence))
                     .text);
    else if (kind == HG_VERDICT_FROZEN)
        judge_frozen(census, &placed);
    else if (placed.count && kind == HG_GPU_STALL)
        judge_gpus(census, &placed);
    else if (placed.count)
        judge_links(census, finding, &placed);
    free(placed.items);
    free(unplaced.items);
}

// mpirun may copy the first node's SLURMD_NODENAME to every node, so it counts only if unique.
static struct hg_words scheduler_name(const struct census *census, const struct host *host) {
    struct hg_words name = hg_variable(host->example->evidence, "SLURMD_NODENAME");
    HG_EACH(other, census->hosts) {
        if (!name.text[0] || strcmp(name.text, host->name) == 0)
            break;
        if (*other != host &&
            (strcmp((*other)->name, name.text) == 0 ||
             strcmp(hg_variable((*other)->example->evidence, "SLURMD_NODENAME").text, name.text) ==
                 0))
            name.text[0] = '\0';
    }
    return name.text[0] ? name : hg_words("%s", host->name);
}

// NULL if a shell and a scheduler both take it as the name of one node.
static const char *flaw_of(const char *name) {
    size_t length = strlen(name);
    if (strspn(name, "0123456789.") == length)
        return "it is an address, not a node's name";
    for (size_t i = 0; i < length; i++)
        if (!isalnum((unsigned char)name[i]) && !(i && strchr("._-", name[i])))
            return "its name is not safe to paste in a shell";
    if (length + 1 >= sizeof((struct hg_process *)0)->host)
        return "its name may have been cut short";
    if (strcasecmp(name, "all") == 0 || strcmp(name, "localhost") == 0 ||
        hg_starts_with(name, "localhost."))
        return "that does not name one node";
    return NULL;
}

static int compare_names(const void *left, const void *right) {
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

static void list_hosts(const struct census *census) {
    struct hg_report *report = census->report;
    size_t listed = 0;
    HG_EACH(host, census->hosts)
        listed += (*host)->listed;
    if (listed > 1 && 2 * listed > census->hosts.count) {
        hg_add_line(&report->host_notes,
                    "No host is listed: %zu of %zu look bad, which points to something they share.",
                    listed, census->hosts.count);
        return;
    }
    HG_EACH(host, census->hosts) {
        if (!(*host)->listed)
            continue;
        struct hg_words name = scheduler_name(census, *host);
        const char *flaw = flaw_of(name.text);
        if (flaw)
            hg_add_line(&report->host_notes,
                        "The host of rank %d, %s, looks bad and is left out: %s.",
                        (*host)->example->number, name.text, flaw);
        else
            hg_add_line(&report->bad_hosts, "%s", name.text);
    }
    HG_SORT(report->bad_hosts, compare_names);
}

void hg_find_bad_hosts(const struct hg_job *job, struct hg_report *report) {
    if (!report->culprits.count)
        return;
    struct census census = {job, report};
    take_census(&census);
    HG_EACH(finding, report->findings)
        judge(&census, *finding);
    list_hosts(&census);
    HG_EACH(host, census.hosts)
        free(*host);
    free(census.hosts.items);
    free(census.by_rank);
}
