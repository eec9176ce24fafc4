#include "widen.h"

#include "search.h"
#include "signature.h"
#include "support/words.h"

#include <stdio.h>
#include <string.h>

// One rank's part in one communicator. Its neighbours in the ring are indexes into the job's ranks.
struct wide_member {
    int rank, size, previous, next;
};

static bool is_copied(const struct wide_job *job, int source) {
    return job->how.copied & RANK_BIT(source);
}

static bool is_remade(const struct wide_job *job, const struct fixture_comm *comm) {
    return !(comm->members & ~job->how.copied) && comm->members != job->fixture->everyone;
}

static const struct hg_op *find_op(const struct hg_evidence *dump, uint64_t id) {
    const hg_ops *history = &dump->detail.history;
    size_t place = HG_LOWER_BOUND(i, history->count, history->items[i].id < id);
    return place < history->count && history->items[place].id == id ? &history->items[place] : NULL;
}

static bool is_on_ring(const struct hg_evidence *dump, const struct hg_proxy_op *proxy) {
    const struct hg_op *op = find_op(dump, proxy->op);
    return op && hg_is_collective(op->kind) && op->algorithm == HG_ALGO_RING;
}

// The transfer under way in the other direction, for the same operation and channel.
static const struct hg_proxy_op *opposite_of(const struct hg_evidence *dump,
                                             const struct hg_proxy_op *proxy) {
    HG_EACH(other, dump->snapshot.proxy) {
        if (other->op == proxy->op && other->channel == proxy->channel &&
            other->is_send != proxy->is_send)
            return other;
    }
    return NULL;
}

static bool has_peer_outside(const struct fixture *fixture, const struct hg_evidence *dump,
                             rank_mask ranks) {
    HG_EACH(peer, dump->snapshot.peers) {
        const struct hg_comm *comm = hg_snapshot_comm(&dump->snapshot, peer->comm);
        if (!(ranks & RANK_BIT(fixture_rank_at(fixture_comm_of(fixture, comm), peer->peer))))
            return true;
    }
    return false;
}

// A rank that has sent all its steps would let the copy behind it finish.
static bool has_half_finished(const struct hg_evidence *dump) {
    HG_EACH(proxy, dump->snapshot.proxy) {
        if (is_on_ring(dump, proxy) && !opposite_of(dump, proxy))
            return true;
    }
    return false;
}

bool can_copy(const struct fixture *fixture, rank_mask ranks) {
    HG_EACH(dump, fixture->dumps.evidence) {
        if (ranks != fixture->everyone && ranks & RANK_BIT((*dump)->snapshot.process.rank) &&
            (has_peer_outside(fixture, *dump, ranks) || has_half_finished(*dump)))
            return false;
    }
    return ranks != 0;
}

static void add_rank(struct wide_job *job, int source) {
    int index = (int)job->ranks.count;
    *ADD(job->ranks) = (struct wide_rank){source, (int)job->copies[source].count, index};
    *ADD(job->copies[source]) = index;
}

// A whole job goes round the ring again and again, which leaves every link as it was.
static void add_ranks(struct wide_job *job) {
    int ranks = job->fixture->ranks, copied = __builtin_popcount(job->how.copied);
    int rounds = copied ? 1 + (job->how.ranks - ranks + copied - 1) / copied : 1;
    for (int i = 0; i < rounds * ranks; i++) {
        int source = copied == ranks ? i % ranks : i / rounds;
        if (is_copied(job, source) || !job->copies[source].count)
            add_rank(job, source);
    }
    for (size_t i = job->ranks.count - 1; job->how.shuffle && i > 0; i--) {
        struct wide_rank *other = &job->ranks.items[hg_mix(job->how.shuffle, i) % (i + 1)];
        int number = other->number;
        other->number = job->ranks.items[i].number;
        job->ranks.items[i].number = number;
    }
}

// As in PyTorch, members are numbered in the order of their global ranks.
static struct wide_member *place_members(const struct wide_job *job,
                                         const struct fixture_comm *comm) {
    int count = (int)job->ranks.count, *by_number = NEW(int, count);
    struct wide_member *members = NEW(struct wide_member, count);
    struct round {
        int size, last;
    } *rounds = NEW(struct round, count);
    for (int i = 0; i < count; i++)
        by_number[job->ranks.items[i].number] = i;
    for (int pass = 0; pass < 3; pass++) {
        for (int i = 0; i < count; i++) {
            int at = pass ? i : by_number[i];
            const struct wide_rank *rank = &job->ranks.items[at];
            struct round *round = &rounds[is_remade(job, comm) ? rank->copy : 0];
            if (!(comm->members & RANK_BIT(rank->source)))
                continue;
            if (pass == 0)
                members[at].rank = round->size++;
            // By now `last` is the end of the ring, which comes before its start.
            if (pass == 2) {
                members[at].size = round->size;
                members[at].previous = round->last;
                members[round->last].next = at;
            }
            round->last = at;
        }
    }
    free(rounds);
    free(by_number);
    return members;
}

void wide_job_make(struct wide_job *job, const struct fixture *fixture, struct widening how) {
    *job = (struct wide_job){fixture, how};
    add_ranks(job);
    HG_EACH(comm, fixture->comms)
        *ADD(job->members) = place_members(job, comm);
}

void wide_job_free(struct wide_job *job) {
    HG_EACH(members, job->members)
        free(*members);
    for (int source = 0; source < MAX_FIXTURE_RANKS; source++)
        free(job->copies[source].items);
    free(job->members.items);
    free(job->ranks.items);
}

// One dump on its way to being one rank's.
struct rewrite {
    const struct wide_job *job;
    const struct wide_rank *rank;
    const struct hg_evidence *from;
    struct hg_evidence *to;
};

static const struct fixture_comm *comm_of(const struct rewrite *r, uint32_t number) {
    return fixture_comm_of(r->job->fixture, hg_snapshot_comm(&r->from->snapshot, number));
}

static const struct wide_member *member_at(const struct rewrite *r, uint32_t comm, int index) {
    return &r->job->members.items[comm_of(r, comm) - r->job->fixture->comms.items][index];
}

static const struct wide_member *own_member(const struct rewrite *r, uint32_t comm) {
    return member_at(r, comm, (int)(r->rank - r->job->ranks.items));
}

// A peer is of the same round of copies. A root is the same for the whole communicator.
static int new_peer(const struct rewrite *r, uint32_t comm, int peer, bool is_root) {
    int source = fixture_rank_at(comm_of(r, comm), peer);
    bool same_round = is_root ? is_remade(r->job, comm_of(r, comm)) : is_copied(r->job, source);
    return member_at(r, comm, r->job->copies[source].items[same_round ? r->rank->copy : 0])->rank;
}

static struct hg_words new_name(const struct rewrite *r, const char *name) {
    uint64_t shuffle = r->job->how.shuffle;
    if (shuffle)
        return hg_words(
            "n%08x", (unsigned)hg_hash_bytes(hg_mix(shuffle, r->rank->copy), name, strlen(name)));
    return r->rank->copy ? hg_words("%s-%d", name, r->rank->copy) : hg_words("%s", name);
}

static char *new_environment(const struct rewrite *r) {
    static const char host_id[] = "NCCL_HOSTID=";
    const char *all = r->from->snapshot.environment, *line = strstr(all, host_id);
    if (!line)
        return hg_format("%s", all);
    const char *value = line + strlen(host_id);
    int length = (int)strcspn(value, "\n");
    return hg_format("%.*s%s%s", (int)(value - all), all,
                     new_name(r, hg_words("%.*s", length, value).text).text, value + length);
}

static void rewrite_process(const struct rewrite *r) {
    struct hg_process *process = &r->to->snapshot.process;
    process->rank = r->rank->number;
    process->world_size = (int)r->job->ranks.count;
    HG_SET_TEXT(process->host, new_name(r, r->from->snapshot.process.host).text);
    HG_SET_TEXT(process->clock, new_name(r, r->from->snapshot.process.clock).text);
    r->to->snapshot.environment = new_environment(r);
}

static void rewrite_comm(const struct rewrite *r, struct hg_comm *comm) {
    if (comm->size <= 0)
        return;
    comm->rank = own_member(r, comm->number)->rank;
    comm->size = own_member(r, comm->number)->size;
    if (r->rank->copy && is_remade(r->job, comm_of(r, comm->number))) {
        comm->id = comm->id ? hg_mix(comm->id, r->rank->copy) : 0;
        comm->library_hash = comm->library_hash ? hg_mix(comm->library_hash, r->rank->copy) : 0;
    }
}

static void rewrite_op(const struct rewrite *r, struct hg_op *op) {
    if (hg_is_p2p(op->kind) || hg_has_root(op->kind))
        op->peer = new_peer(r, op->comm, op->peer, hg_has_root(op->kind));
}

// The hash is linear, so the change in each signature can be rolled forward on its own.
static void rehash(const struct rewrite *r, struct hg_comm *comm) {
    struct hg_checkpoints *points = &comm->checkpoints;
    uint64_t change = 0;
    for (size_t i = 0; i < r->to->detail.history.count; i++) {
        const struct hg_op *op = &r->to->detail.history.items[i];
        if (op->comm != comm->number || !hg_is_collective(op->kind) || !op->seq)
            continue;
        HG_EACH(pending, r->to->snapshot.pending)
            pending->prior += pending->id == op->id ? change : 0;
        change =
            hg_roll(change, hg_signature(op) - hg_signature(&r->from->detail.history.items[i]));
        if (points->stride && op->seq % points->stride == 0 &&
            op->seq / points->stride <= HG_CHECKPOINTS)
            points->hash[op->seq / points->stride - 1] += change;
    }
    comm->collectives.hash += change;
}

// Between two copies of one rank, all that the first has produced has got through.
static void carry_steps(const struct rewrite *r, struct hg_proxy_op *proxy) {
    const struct hg_proxy_op *sent = proxy->is_send ? proxy : opposite_of(r->from, proxy);
    uint32_t steps = sent->steps_at[HG_STAGE_RECV];
    uint64_t time_us = sent->stage_us[HG_STAGE_RECV];
    for (int stage = HG_STAGE_RECV; stage < HG_STAGES; stage++) {
        proxy->steps_at[stage] = steps;
        proxy->stage_us[stage] = time_us;
    }
    proxy->steps_at[HG_STAGE_POST] = HG_MAX(proxy->steps_at[HG_STAGE_POST], steps);
}

static void rewrite_transfer(const struct rewrite *r, struct hg_proxy_op *proxy, bool under_way) {
    if (!is_on_ring(r->from, proxy)) {
        proxy->peer = new_peer(r, proxy->comm, proxy->peer, false);
        return;
    }
    const struct wide_member *own = own_member(r, proxy->comm);
    int neighbour = proxy->is_send ? own->next : own->previous;
    proxy->peer = member_at(r, proxy->comm, neighbour)->rank;
    if (under_way && r->job->ranks.items[neighbour].source == r->rank->source)
        carry_steps(r, proxy);
}

static void rewrite_dump(const struct rewrite *r) {
    struct hg_snapshot *snapshot = &r->to->snapshot;
    struct hg_detail *detail = &r->to->detail;
    rewrite_process(r);
    HG_EACH(op, snapshot->pending)
        rewrite_op(r, op);
    HG_EACH(op, detail->history)
        rewrite_op(r, op);
    HG_EACH(comm, snapshot->comms) {
        rewrite_comm(r, comm);
        rehash(r, comm);
    }
    HG_EACH(peer, snapshot->peers)
        peer->peer = new_peer(r, peer->comm, peer->peer, false);
    HG_EACH(proxy, snapshot->proxy)
        rewrite_transfer(r, proxy, true);
    HG_EACH(proxy, detail->proxy_history)
        rewrite_transfer(r, proxy, false);
    if (snapshot->pace && snapshot->pace->link_comm)
        snapshot->pace->link_peer =
            new_peer(r, snapshot->pace->link_comm, snapshot->pace->link_peer, false);
    HG_EACH(wrong, snapshot->wrong_results) {
        if (wrong->peer >= 0)
            wrong->peer = new_peer(r, wrong->comm, wrong->peer, hg_has_root(wrong->kind));
    }
    hg_snapshot_sort(snapshot, NULL);
}

static void *copy_items(const void *items, size_t count, size_t size) {
    return count ? memcpy(hg_must(malloc(count * size)), items, count * size) : NULL;
}

#define COPY_OF(array)                                                                             \
    {                                                                                              \
        copy_items((array).items, (array).count, sizeof *(array).items), (array).count,            \
            (array).count                                                                          \
    }

static struct hg_evidence *copy_dump(const struct hg_evidence *dump) {
    const struct hg_snapshot *snapshot = &dump->snapshot;
    const struct hg_detail *detail = &dump->detail;
    struct hg_evidence *copy = NEW(struct hg_evidence, 1);
    *copy =
        (struct hg_evidence){.source = dump->source,
                             .path = hg_format("%s", dump->path),
                             .sees = dump->sees,
                             .snapshot = {.trigger = snapshot->trigger,
                                          .time_us = snapshot->time_us,
                                          .process = snapshot->process,
                                          .comms = COPY_OF(snapshot->comms),
                                          .peers = COPY_OF(snapshot->peers),
                                          .pending = COPY_OF(snapshot->pending),
                                          .proxy = COPY_OF(snapshot->proxy),
                                          .pace = copy_items(snapshot->pace, snapshot->pace != NULL,
                                                             sizeof *snapshot->pace),
                                          .verification = snapshot->verification,
                                          .wrong_results = COPY_OF(snapshot->wrong_results),
                                          .exceptions = COPY_OF(snapshot->exceptions),
                                          .hardware_parts = COPY_OF(snapshot->hardware_parts),
                                          .hardware_events = COPY_OF(snapshot->hardware_events)},
                             .detail = {.history = COPY_OF(detail->history),
                                        .proxy_history = COPY_OF(detail->proxy_history),
                                        .sites = COPY_OF(detail->sites),
                                        .tallies = COPY_OF(detail->tallies),
                                        .inspected_us = detail->inspected_us},
                             .depth = HG_HISTORY};
    // Launch counts are read as text on several threads, which cannot print one tree at once.
    if (json_object_object_get(detail->inspection, "gpus"))
        copy->inspection_text = hg_format(
            "%s", json_object_to_json_string_ext(detail->inspection, JSON_C_TO_STRING_PLAIN));
    else
        copy->detail.inspection = json_object_get(detail->inspection);
    if (snapshot->hardware)
        copy->snapshot.hardware = copy_items(snapshot->hardware, 1, sizeof *snapshot->hardware);
    return copy;
}

void wide_job_add_dumps(const struct wide_job *job, const struct wide_rank *rank,
                        struct hg_evidence_set *set) {
    HG_EACH(dump, job->fixture->dumps.evidence) {
        if ((*dump)->snapshot.process.rank != rank->source)
            continue;
        struct rewrite rewrite = {job, rank, *dump, copy_dump(*dump)};
        rewrite_dump(&rewrite);
        *ADD(set->evidence) = rewrite.to;
    }
}
