// Picks the hosts that a scheduler should avoid. Draining a good one is the worst outcome, so a
// host is listed only when the fault looks like its own, and each doubt becomes a note instead.
#include "conclusions.h"

#include "diagnose/facts/outside.h"
#include "diagnose/graph/awaited.h"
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
    bool has_fault, has_fatal_fault; // by its own hardware's word
};

struct table {
    struct hg_facts *facts;
    const struct hg_job *job;
    struct hg_report *report;
    struct hg_arena *arena;
    hg_host_notes *notes;
    HG_ARRAY(struct host *) hosts;
    struct host **by_rank; // NULL where the evidence names none
};

static void index_hosts(struct table *table) {
    HG_SCOPED struct hg_map by_name = {0};
    table->by_rank = HG_ARENA_NEW(table->arena, struct host *, table->job->rank_count);
    HG_EACH_RANK(rank, table->job) {
        const char *name = rank->evidence ? hg_process_of(rank)->host : "";
        if (!name[0])
            continue;
        uint64_t key = hg_hash_text(0, name);
        struct host *host = hg_map_get(&by_name, key);
        if (!host) {
            host = *ADD(table->hosts) = HG_ARENA_NEW(table->arena, struct host, 1);
            *host = (struct host){name, rank};
            hg_map_put(&by_name, key, host);
        }
        host->ranks++;
        host->frozen += table->report->statuses[rank->number].state == HG_RANK_FROZEN;
        table->by_rank[rank->number] = host;
    }
}

static void withhold(const struct table *table, const hg_ranks *ranks, struct hg_host_note note) {
    note.ranks = HG_ARENA_COPY(table->arena, *ranks);
    if (ranks->count)
        *ADD(*table->notes) = note;
}

// One process that stops is a debugger or a signal. All of a node's at once is the node.
static void judge_frozen(struct table *table, const hg_ranks *ranks) {
    HG_SCOPED hg_ranks alone = {0};
    HG_EACH(rank, *ranks) {
        struct host *host = table->by_rank[*rank];
        if (host->frozen == host->ranks)
            host->listed = true;
        else
            *ADD(alone) = *rank;
    }
    withhold(table, &alone, (struct hg_host_note){HG_HOST_PARTLY_FROZEN});
}

// Busy ranks write no dump, so a healthy node can be as silent as a lost one.
static void name_silent_hosts(struct table *table, const hg_ranks *ranks) {
    HG_EACH(rank, *ranks)
        *ADD(table->by_rank[*rank]->missing) = *rank;
    HG_EACH(host, table->hosts) {
        withhold(table, &(*host)->missing,
                 (struct hg_host_note){HG_HOST_MAY_BE_BUSY, .name = (*host)->name});
        free((*host)->missing.items);
        (*host)->missing = (hg_ranks){0};
    }
}

static bool do_gpus_stall_elsewhere(const struct table *table, const struct host *host) {
    HG_EACH(finding, table->report->findings) {
        for (size_t i = 0; (*finding)->kind == HG_GPU_STALL && i < (*finding)->culprits.count; i++)
            if (table->by_rank[(*finding)->culprits.items[i]] != host)
                return true;
    }
    return false;
}

// A kernel of another library, such as a symmetric-memory all-reduce, spins until its peers come.
static bool may_wait_for_culprit(const struct table *table) {
    HG_EACH(finding, table->report->findings) {
        if ((*finding)->kind != HG_GPU_STALL && (*finding)->culprits.count &&
            hg_verdict_has((*finding)->kind, HG_RANK_IS_ABSENT))
            return true;
    }
    return false;
}

// Whether some rank has stopped, or may have, for another reason than a wait for its peers.
static bool has_absent_rank(const struct table *table, const hg_ranks *culprits) {
    static const enum hg_occupation absent[] = {HG_UNSEEN, HG_GONE, HG_BLOCKED, HG_UNPLACED};
    for (size_t i = 0; i < HG_COUNT(absent); i++) {
        HG_EACH(number, hg_occupations(table->facts)->ranks[absent[i]]) {
            const struct hg_rank_state *state = &table->facts->states[*number];
            if (!hg_ranks_have(culprits, *number) &&
                !(absent[i] == HG_GONE && hg_gave_up_waiting(state)))
                return true;
        }
    }
    return false;
}

static bool has_application_xid(const struct hg_finding *finding) {
    HG_EACH(evidence, finding->hardware) {
        if (evidence->severity == HG_SEVERITY_APPLICATION && evidence->timing <= HG_EVENT_UNDATED)
            return true;
    }
    return false;
}

static void judge_gpus(struct table *table, const struct hg_finding *finding,
                       const hg_ranks *ranks) {
    struct host *host = table->by_rank[ranks->items[0]];
    bool reported_error = false, is_in_kernel = false, is_shared = false, may_be_skipped = false;
    HG_EACH(rank, *ranks) {
        const struct hg_kernel_wait *kernel =
            hg_main_kernel(table->facts, &table->job->ranks[*rank]);
        reported_error |= table->report->statuses[*rank].op.result == HG_CUDA_ERROR;
        is_in_kernel |= kernel != NULL;
        is_shared |= kernel && kernel->is_shared;
        may_be_skipped |= kernel && kernel->may_be_skipped;
    }
    if (has_application_xid(finding))
        withhold(table, ranks, (struct hg_host_note){HG_HOST_APPLICATION_XID});
    else if (reported_error)
        withhold(table, ranks, (struct hg_host_note){HG_HOST_CUDA_ERROR});
    else if (do_gpus_stall_elsewhere(table, host))
        withhold(table, ranks, (struct hg_host_note){HG_HOST_MANY_GPUS});
    else if (may_wait_for_culprit(table))
        withhold(table, ranks, (struct hg_host_note){HG_HOST_GPU_MAY_WAIT});
    else if (is_shared)
        withhold(table, ranks, (struct hg_host_note){HG_HOST_SHARED_KERNEL});
    else if (may_be_skipped)
        withhold(table, ranks, (struct hg_host_note){HG_HOST_PEER_MAY_SKIP});
    else if (is_in_kernel && has_absent_rank(table, &finding->culprits))
        withhold(table, ranks, (struct hg_host_note){HG_HOST_PEER_IS_ABSENT});
    else
        host->listed = true;
}

static bool is_on_every_link(const struct table *table, const struct hg_finding *finding,
                             const struct host *host) {
    HG_EACH(link, finding->links) {
        if (table->by_rank[link->sender] != host && table->by_rank[link->receiver] != host)
            return false;
    }
    return true;
}

static void judge_links(struct table *table, const struct hg_finding *finding,
                        const hg_ranks *ranks) {
    const struct hg_link *first = finding->links.items;
    struct host *from = table->by_rank[first->sender], *to = table->by_rank[first->receiver];
    bool from_common = is_on_every_link(table, finding, from),
         to_common = is_on_every_link(table, finding, to);
    struct host *common = from_common ? from : to_common ? to : NULL;
    HG_EACH(rank, finding->culprits)
        common = table->by_rank[*rank] == common ? common : NULL;
    if (from_common && to_common && ((from && from->has_fault) || (to && to->has_fault)))
        return;
    if (from_common && to_common && from != to)
        withhold(table, ranks, (struct hg_host_note){HG_HOST_EITHER_END, .link = *first});
    else if (common)
        common->listed = true;
    else
        withhold(table, ranks, (struct hg_host_note){HG_HOST_FABRIC});
}

static void judge(struct table *table, const struct hg_finding *finding) {
    enum hg_verdict kind = finding->kind;
    bool like_hardware = hg_verdict_has(kind, HG_MAY_BE_HARDWARE) || finding->links.count ||
                         finding->form == HG_FORM_flush || finding->form == HG_FORM_stall_in_node ||
                         finding->form == HG_FORM_channels_behind;
    HG_SCOPED hg_ranks placed = {0}, unplaced = {0};
    HG_EACH(rank, finding->culprits) {
        bool unseen = !table->job->ranks[*rank].evidence;
        if (table->by_rank[*rank] && table->by_rank[*rank]->has_fault)
            continue;
        *ADD(*(table->by_rank[*rank] || !(like_hardware || unseen) ? &placed : &unplaced)) = *rank;
    }
    withhold(table, &unplaced, (struct hg_host_note){HG_HOST_UNKNOWN});
    if (!like_hardware)
        withhold(table, &placed, (struct hg_host_note){HG_HOST_NOT_HARDWARE, .kind = kind});
    else if (kind == HG_MISSING)
        name_silent_hosts(table, &placed);
    else if (finding->confidence < HG_HIGH)
        withhold(table, &placed,
                 (struct hg_host_note){HG_HOST_UNSURE, .confidence = finding->confidence});
    else if (kind == HG_VERDICT_FROZEN)
        judge_frozen(table, &placed);
    else if (placed.count && kind == HG_GPU_STALL)
        judge_gpus(table, finding, &placed);
    else if (finding->form == HG_FORM_flush) {
        HG_EACH(rank, placed)
            table->by_rank[*rank]->listed = true;
    } else if (placed.count && finding->links.count)
        judge_links(table, finding, &placed);
}

// A switch that fails takes the ports or NVLinks of many sound nodes with it. It cannot take a GPU
// off its bus.
static void judge_hardware(struct table *table) {
    HG_SCOPED hg_ranks ranks = {0};
    size_t faulty = 0;
    HG_EACH(finding, table->report->findings) {
        HG_EACH(evidence, (*finding)->hardware) {
            struct host *host = table->by_rank[evidence->reporter->number];
            if (!host || !evidence->explains || evidence->timing != HG_EVENT_CURRENT)
                continue;
            faulty += !host->has_fault;
            host->has_fault = true;
            host->has_fatal_fault |= evidence->severity == HG_SEVERITY_FATAL;
        }
    }
    HG_EACH(host, table->hosts)
        (*host)->listed = (*host)->has_fatal_fault || ((*host)->has_fault && faulty == 1);
    HG_EACH(rank, table->report->culprits) {
        const struct host *host = table->by_rank[*rank];
        if (host && host->has_fault && !host->listed)
            *ADD(ranks) = *rank;
    }
    withhold(table, &ranks, (struct hg_host_note){HG_HOST_SHARED_FAULT});
}

// mpirun may copy the first node's SLURMD_NODENAME to every node, so it counts only if unique.
static struct hg_words scheduler_name(const struct table *table, const struct host *host) {
    struct hg_words name = hg_variable(host->example->evidence, "SLURMD_NODENAME");
    HG_EACH(other, table->hosts) {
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

// False if a shell and a scheduler both take it as the name of one node.
static bool has_flaw(const char *name, enum hg_host_reason *flaw) {
    size_t length = strlen(name), safe = 0;
    while (isalnum((unsigned char)name[safe]) ||
           (safe && safe < length && strchr("._-", name[safe])))
        safe++;
    if (strspn(name, "0123456789.") == length)
        *flaw = HG_HOST_ADDRESS;
    else if (safe < length)
        *flaw = HG_HOST_UNSAFE_NAME;
    else if (length + 1 >= sizeof((struct hg_process *)0)->host)
        *flaw = HG_HOST_CUT_NAME;
    else if (strcasecmp(name, "all") == 0 || strcmp(name, "localhost") == 0 ||
             hg_starts_with(name, "localhost."))
        *flaw = HG_HOST_VAGUE_NAME;
    else
        return false;
    return true;
}

static int compare_names(const void *left, const void *right) {
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

static void list_hosts(const struct table *table) {
    size_t listed = 0;
    HG_EACH(host, table->hosts)
        listed += (*host)->listed;
    if (listed > 1 && 2 * listed > table->hosts.count) {
        *ADD(*table->notes) =
            (struct hg_host_note){HG_HOST_TOO_MANY, .bad = listed, .hosts = table->hosts.count};
        return;
    }
    HG_EACH(host, table->hosts) {
        if (!(*host)->listed)
            continue;
        struct hg_words name = scheduler_name(table, *host);
        struct hg_host_note note = {
            .name = hg_arena_copy(table->arena, name.text, 1, sizeof name.text)};
        if (has_flaw(name.text, &note.reason))
            withhold(table, &(hg_ranks){&(int){(*host)->example->number}, 1, 1}, note);
        else
            *ADD(table->report->bad_hosts) = hg_format("%s", name.text);
    }
    HG_SORT(table->report->bad_hosts, compare_names);
}

void hg_find_bad_hosts(struct hg_diagnosis *d, hg_host_notes *notes) {
    if (!d->report->culprits.count)
        return;
    struct table table = {d->facts, d->job, d->report, &d->arena, notes};
    index_hosts(&table);
    judge_hardware(&table);
    HG_EACH(finding, d->report->findings) {
        if (!hg_verdict_has((*finding)->kind, HG_NOBODYS_FAULT))
            judge(&table, *finding);
    }
    list_hosts(&table);
    free(table.hosts.items);
}
