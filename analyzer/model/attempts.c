#include "attempts.h"

#include "job.h"
#include "signature.h"

#include <string.h>

static int compare_processes(const struct hg_evidence *left, const struct hg_evidence *right) {
    const struct hg_process *a = &left->snapshot.process, *b = &right->snapshot.process;
    if (a->started_us != b->started_us)
        return HG_COMPARE(a->started_us, b->started_us);
    if (a->rank != b->rank)
        return HG_COMPARE(a->rank, b->rank);
    return a->pid != b->pid ? HG_COMPARE(a->pid, b->pid) : strcmp(a->host, b->host);
}

// By process, and the latest whole snapshot of each first.
static int compare_files(const void *left, const void *right) {
    const struct hg_evidence *a = *(struct hg_evidence *const *)left,
                             *b = *(struct hg_evidence *const *)right;
    int order = compare_processes(a, b);
    if (order || !a->snapshot.only_comm != !b->snapshot.only_comm)
        return order ? order : HG_COMPARE(a->snapshot.only_comm, b->snapshot.only_comm);
    if (a->snapshot.time_us != b->snapshot.time_us)
        return HG_COMPARE(b->snapshot.time_us, a->snapshot.time_us);
    return strcmp(a->path, b->path);
}

// After an error or abort a process may issue more, which only blurs the picture, unless some of
// that completed and so the job has got over it.
static bool shows_lasting_failure(const struct hg_snapshot *earlier,
                                  const struct hg_snapshot *latest) {
    bool at_failure = earlier->trigger == HG_ON_ERROR || earlier->trigger == HG_ON_ABORT;
    if (!at_failure || !earlier->pending.count ||
        latest->process.last_completed > earlier->process.last_completed)
        return false;
    HG_EACH(op, latest->pending) {
        if (op->id > earlier->process.operations && !hg_is_teardown(op->kind))
            return true;
    }
    return false;
}

static void carry_fate(struct hg_snapshot *to, const struct hg_snapshot *from) {
    to->time_us = from->time_us;
    to->process.fate = from->process.fate;
    to->process.was_frozen = from->process.was_frozen;
    to->process.heartbeat_us = from->process.heartbeat_us;
    to->process.ended_us = from->process.ended_us;
    to->process.exit_status = from->process.exit_status;
    to->process.signal = from->process.signal;
    to->process.oom_kills = from->process.oom_kills;
}

// Results are compared some time after they complete, and so perhaps after a failure.
static void carry_verification(struct hg_snapshot *to, const struct hg_snapshot *from) {
    to->verification = from->verification;
    to->wrong_results.count = 0;
    HG_EACH(wrong, from->wrong_results)
        *ADD(to->wrong_results) = *wrong;
}

static hg_evidence_list most_telling(struct hg_dossier *dossier) {
    HG_SORT(dossier->evidence, compare_files);
    hg_evidence_list chosen = {0};
    struct hg_evidence *latest = NULL, **place = NULL;
    HG_EACH(file, dossier->evidence) {
        if (!latest || compare_processes(latest, *file) != 0) {
            place = ADD(chosen);
            *place = latest = *file;
        } else if (*place == latest &&
                   shows_lasting_failure(&(*file)->snapshot, &latest->snapshot)) {
            *place = *file;
            carry_fate(&(*file)->snapshot, &latest->snapshot);
            carry_verification(&(*file)->snapshot, &latest->snapshot);
        }
    }
    return chosen;
}

// Processes that share communicators, and later those that the launcher ties to them.
struct cluster {
    struct cluster *parent;
    hg_evidence_list processes;
    struct hg_map launcher_ranks;
    struct hg_map agents; // a process of each torchrun agent, by agent_key
    uint64_t started_us, ended_us;
    bool has_comms;
    bool has_world; // a communicator of all the launcher's ranks has formed
};

static struct cluster *root_of(struct cluster *cluster) {
    while (cluster->parent != cluster)
        cluster = cluster->parent = cluster->parent->parent;
    return cluster;
}

// Each node's agent counts its own restarts, so counts compare only under one agent.
static uint64_t agent_key(const struct hg_evidence *evidence) {
    const struct hg_process *process = &evidence->snapshot.process;
    long local_rank;
    if (!hg_parse_int(hg_variable(evidence, "LOCAL_RANK").text, 0, INT_MAX, &local_rank))
        return 0;
    return hg_hash_bytes((uint64_t)(process->rank - local_rank), process->host,
                         strlen(process->host));
}

static bool is_other_restart(const struct cluster *attempt, const struct hg_evidence *evidence) {
    static const char count[] = "TORCHELASTIC_RESTART_COUNT";
    const struct hg_evidence *sibling = hg_map_get(&attempt->agents, agent_key(evidence));
    return sibling &&
           strcmp(hg_variable(sibling, count).text, hg_variable(evidence, count).text) != 0;
}

static void add_process(struct cluster *cluster, struct hg_evidence *evidence) {
    const struct hg_process *process = &evidence->snapshot.process;
    uint64_t ended_us = process->fate <= HG_FROZEN ? UINT64_MAX / 2 : hg_last_seen_us(evidence);
    if (!cluster->processes.count || process->started_us < cluster->started_us)
        cluster->started_us = process->started_us;
    cluster->ended_us = HG_MAX(cluster->ended_us, ended_us);
    cluster->has_comms |= evidence->snapshot.comms.count > 0;
    HG_EACH(comm, evidence->snapshot.comms)
        cluster->has_world |= comm->id && comm->ready_us && comm->size == process->world_size;
    *ADD(cluster->processes) = evidence;
    uint64_t agent = agent_key(evidence);
    if (agent)
        hg_map_put(&cluster->agents, agent, evidence);
    if (process->rank >= 0)
        hg_map_put(&cluster->launcher_ranks, (uint64_t)process->rank, evidence);
}

// With NCCL_COMM_ID a rerun has the same ids again. A seat whose holder had ended before its next
// holder started begins a new generation of that id.
static uint64_t generation_key(struct hg_map *seats, const struct hg_comm *comm,
                               struct hg_evidence *evidence) {
    for (uint64_t key = hg_comm_key(comm);; key = hg_mix(key, 0)) {
        uint64_t seat = hg_mix(key, (uint32_t)comm->rank);
        const struct hg_evidence *holder = comm->rank < 0 ? NULL : hg_map_get(seats, seat);
        if (!holder || holder == evidence ||
            hg_last_seen_us(holder) >= evidence->snapshot.process.started_us) {
            hg_map_put(seats, seat, evidence);
            return key;
        }
    }
}

static void join_by_comms(const hg_evidence_list *processes, struct cluster *clusters) {
    struct hg_map owners = {0}, seats = {0};
    for (size_t i = 0; i < processes->count; i++) {
        clusters[i].parent = &clusters[i];
        HG_EACH(comm, processes->items[i]->snapshot.comms) {
            if (!hg_comm_key(comm))
                continue;
            uint64_t key = generation_key(&seats, comm, processes->items[i]);
            struct cluster *owner = hg_map_get(&owners, key);
            if (owner)
                root_of(&clusters[i])->parent = root_of(owner);
            else
                hg_map_put(&owners, key, &clusters[i]);
        }
    }
    for (size_t i = 0; i < processes->count; i++)
        add_process(root_of(&clusters[i]), processes->items[i]);
    hg_map_free(&owners);
    hg_map_free(&seats);
}

static bool belong_together(const struct cluster *attempt, const struct cluster *cluster) {
    const struct hg_process *a = &attempt->processes.items[0]->snapshot.process;
    const struct hg_process *b = &cluster->processes.items[0]->snapshot.process;
    uint64_t slack_us = strcmp(a->clock, b->clock) == 0 ? HG_SECOND : HG_CLOCK_SLACK_US;
    if (a->rank < 0 || a->world_size != b->world_size || strcmp(a->launch, b->launch) != 0 ||
        (attempt->has_world && cluster->has_world) ||
        attempt->started_us > cluster->ended_us + slack_us ||
        cluster->started_us > attempt->ended_us + slack_us)
        return false;
    HG_EACH(evidence, cluster->processes) {
        int rank = (*evidence)->snapshot.process.rank;
        if (rank < 0 || hg_map_get(&attempt->launcher_ranks, (uint64_t)rank) ||
            is_other_restart(attempt, *evidence))
            return false;
    }
    return true;
}

typedef HG_ARRAY(struct cluster *) cluster_list;

static uint64_t start_gap(const struct cluster *a, const struct cluster *b) {
    return hg_elapsed(a->started_us, b->started_us) + hg_elapsed(b->started_us, a->started_us);
}

static void place_cluster(cluster_list *attempts, struct cluster *cluster) {
    struct cluster *nearest = NULL;
    HG_EACH(attempt, *attempts) {
        if (belong_together(*attempt, cluster) &&
            (!nearest || start_gap(*attempt, cluster) < start_gap(nearest, cluster)))
            nearest = *attempt;
    }
    if (nearest) {
        HG_EACH(evidence, cluster->processes)
            add_process(nearest, *evidence);
        return;
    }
    // A helper process inherits its rank's variables, and may ask NCCL for its version.
    HG_EACH(attempt, *attempts) {
        const struct hg_process *own = &cluster->processes.items[0]->snapshot.process;
        const struct hg_evidence *holder =
            hg_map_get(&(*attempt)->launcher_ranks, (uint64_t)own->rank);
        if (!cluster->has_comms && holder && hg_last_seen_us(holder) >= own->started_us &&
            holder->snapshot.process.started_us <= cluster->ended_us + HG_CLOCK_SLACK_US)
            return;
    }
    *ADD(*attempts) = cluster;
}

static int compare_attempts(const void *left, const void *right) {
    return HG_COMPARE(((const struct hg_attempt *)left)->started_us,
                      ((const struct hg_attempt *)right)->started_us);
}

hg_attempts hg_find_attempts(struct hg_dossier *dossier) {
    hg_evidence_list processes = most_telling(dossier);
    struct cluster *clusters = NEW(struct cluster, processes.count);
    join_by_comms(&processes, clusters);
    cluster_list placed = {0};
    for (int with_comms = 1; with_comms >= 0; with_comms--)
        for (size_t i = 0; i < processes.count; i++)
            if (clusters[i].processes.count && clusters[i].has_comms == with_comms)
                place_cluster(&placed, &clusters[i]);
    hg_attempts attempts = {0};
    HG_EACH(cluster, placed) {
        *ADD(attempts) = (struct hg_attempt){(*cluster)->processes, (*cluster)->started_us};
        (*cluster)->processes.items = NULL;
    }
    HG_SORT(attempts, compare_attempts);
    for (size_t i = 0; i < processes.count; i++) {
        free(clusters[i].processes.items);
        hg_map_free(&clusters[i].launcher_ranks);
        hg_map_free(&clusters[i].agents);
    }
    free(clusters);
    free(placed.items);
    free(processes.items);
    return attempts;
}

void hg_attempts_free(hg_attempts *attempts) {
    HG_EACH(attempt, *attempts)
        free(attempt->processes.items);
    free(attempts->items);
}
