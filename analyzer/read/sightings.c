#include "sightings.h"

#include "sequences.h"
#include "signature.h"
#include "support/words.h"

enum {
    WINDOW_STEPS = 8 // a transfer runs at most this far ahead of its `done`
};

static const struct hg_source log_source = {
    "ProxyTrace logs", "ProxyTrace shows only transfers over the network: no arguments, nothing "
                       "within a node, and not how long a wait had lasted."};
static const struct hg_source map_source = {
    "commDump maps", "commDump maps cannot show stacks, CUDA graph replays, whether a process was "
                     "alive, or how long a wait had lasted."};

struct hg_sighting *hg_add_sighting(hg_sightings *sightings, const char *path, uint64_t hash,
                                    int rank) {
    struct hg_sighting *sighting = *ADD(*sightings) = NEW(struct hg_sighting, 1);
    *sighting =
        (struct hg_sighting){hg_format("%s", path), .origin.rank = -1, .hash = hash, .rank = rank};
    return sighting;
}

void hg_sightings_free(hg_sightings *sightings) {
    HG_EACH(sighting, *sightings) {
        free((*sighting)->path);
        free((*sighting)->ops.items);
        free((*sighting)->transfers.items);
        free(*sighting);
    }
    free(sightings->items);
    *sightings = (hg_sightings){0};
}

bool hg_sightings_fit(const struct hg_input *input, const hg_sightings *sightings, size_t records,
                      struct hg_error *error) {
    if (sightings->count > HG_MAX_RANKS)
        return hg_fail_limit(error, HG_MAX_RANKS, "ranks, counted in each communicator");
    if (records > HG_MAX_RECORDS)
        return hg_fail_limit(error, HG_MAX_RECORDS, "operations and transfers");
    return hg_may_keep(
        input, sightings->count * sizeof(struct hg_comm) + records * sizeof(struct hg_op), error);
}

static uint64_t latest_us(const struct hg_sighting *sighting) {
    uint64_t latest = 0;
    HG_EACH(op, sighting->ops)
        latest = HG_MAX(latest, HG_MAX(op->called_us, op->ended_us));
    HG_EACH(transfer, sighting->transfers)
        latest = HG_MAX(latest, transfer->seen_us);
    return latest;
}

// Of several sightings of one seat, one with operations tells most, and then the latest.
static hg_sightings one_per_seat(const hg_sightings *all, struct hg_dossier *dossier) {
    struct hg_map best = {0};
    HG_EACH(entry, *all) {
        struct hg_sighting *sighting = *entry;
        if (sighting->damaged_key) {
            hg_add_problem(
                dossier, sighting->path,
                hg_words("the %s of its map for rank %d is not the JSON that it should be",
                         sighting->damaged_key, sighting->rank)
                    .text);
            continue;
        }
        sighting->latest_us = latest_us(sighting);
        uint64_t seat = hg_mix(sighting->hash, (uint32_t)sighting->rank);
        struct hg_sighting *kept = hg_map_get(&best, seat), *other = sighting;
        if (!kept || (sighting->traced != kept->traced ? sighting->traced
                                                       : sighting->latest_us >= kept->latest_us))
            other = kept, kept = sighting;
        if (other && !kept->transfers.count) {
            hg_transfers none = kept->transfers;
            kept->transfers = other->transfers;
            other->transfers = none;
        }
        kept->size = HG_MAX(kept->size, other ? other->size : 0);
        hg_map_put(&best, seat, kept);
    }
    hg_sightings chosen = {0};
    HG_EACH(sighting, *all) {
        if (hg_map_get(&best, hg_mix((*sighting)->hash, (uint32_t)(*sighting)->rank)) == *sighting)
            *ADD(chosen) = *sighting;
    }
    hg_map_free(&best);
    return chosen;
}

// A log that many ranks share looks like one process with several seats in a communicator.
static void split_crowded_origins(const hg_sightings *sightings) {
    struct hg_map seats = {0}, crowded = {0};
    HG_EACH(sighting, *sightings) {
        struct hg_origin *origin = &(*sighting)->origin;
        origin->key = origin->rank >= 0 ? (uint64_t)origin->rank : origin->key;
        if (hg_map_get(&seats, hg_mix(origin->key, (*sighting)->hash)))
            hg_map_put(&crowded, origin->key, origin);
        hg_map_put(&seats, hg_mix(origin->key, (*sighting)->hash), origin);
    }
    HG_EACH(sighting, *sightings) {
        if (hg_map_get(&crowded, (*sighting)->origin.key))
            (*sighting)->origin =
                (struct hg_origin){hg_mix((*sighting)->hash, (uint32_t)(*sighting)->rank), -1};
    }
    hg_map_free(&seats);
    hg_map_free(&crowded);
}

static void settle_sizes(const hg_sightings *sightings) {
    struct hg_map largest = {0};
    HG_EACH(entry, *sightings) {
        struct hg_sighting *sighting = *entry;
        const struct hg_sighting *known = hg_map_get(&largest, sighting->hash);
        sighting->size = HG_MAX(sighting->size, sighting->rank + 1);
        HG_EACH(transfer, sighting->transfers)
            sighting->size = HG_MAX(sighting->size, transfer->proxy.peer + 1);
        if (!known || sighting->size > known->size)
            hg_map_put(&largest, sighting->hash, sighting);
    }
    HG_EACH(sighting, *sightings)
        (*sighting)->size =
            ((const struct hg_sighting *)hg_map_get(&largest, (*sighting)->hash))->size;
    hg_map_free(&largest);
}

static int compare_transfers(const void *left, const void *right) {
    const struct hg_transfer *a = left, *b = right;
    return a->op_count != b->op_count ? HG_COMPARE(a->op_count, b->op_count)
                                      : HG_COMPARE(a->proxy.id, b->proxy.id);
}

// A connection works in order, so progress on it ends whatever an earlier dump in the log showed.
static void settle_transfers(hg_transfers *transfers) {
    struct hg_map moved = {0};
    HG_SORT(*transfers, compare_transfers);
    for (size_t i = transfers->count; i-- > 0;) {
        struct hg_transfer *transfer = &transfers->items[i];
        struct hg_proxy_op *proxy = &transfer->proxy;
        const uint32_t *at = proxy->steps_at;
        uint64_t connection =
            hg_mix(hg_mix(proxy->is_send, (uint32_t)proxy->peer), (uint32_t)proxy->channel);
        const struct hg_transfer *later = hg_map_get(&moved, connection);
        bool never_done =
            !at[HG_STAGE_DONE] && at[HG_STAGE_SEND] > WINDOW_STEPS; // as in some builds
        proxy->finished |= at[never_done ? HG_STAGE_SEND : HG_STAGE_DONE] >= at[HG_STAGE_CREATE] ||
                           (later && later->op_count > transfer->op_count);
        if (!later && at[HG_STAGE_SEND])
            hg_map_put(&moved, connection, transfer);
    }
    hg_map_free(&moved);
}

static struct hg_op *add_op(struct hg_evidence *evidence, const struct hg_comm *comm,
                            struct hg_op model) {
    struct hg_op *op = ADD(evidence->detail.history);
    *op = model;
    op->id = op->group = evidence->detail.history.count;
    op->stream = op->comm = comm->number;
    return op;
}

static void add_transfer(struct hg_evidence *evidence, const struct hg_op *op,
                         struct hg_proxy_op proxy) {
    proxy.id = evidence->snapshot.proxy.count + evidence->detail.proxy_history.count + 1;
    proxy.op = op->id;
    proxy.comm = op->comm;
    proxy.pid = -1;
    *ADD(*(proxy.finished ? &evidence->detail.proxy_history : &evidence->snapshot.proxy)) = proxy;
}

// One launch is one collective, or a send or receive for each peer.
static void derive_ops(struct hg_evidence *evidence, const struct hg_comm *comm,
                       const struct hg_sighting *sighting) {
    struct hg_map ids = {0}, launches = {0};
    HG_EACH(transfer, sighting->transfers) {
        const struct hg_proxy_op *proxy = &transfer->proxy;
        bool p2p = hg_is_p2p(transfer->kind);
        struct hg_op model = {.kind = p2p ? proxy->is_send ? HG_SEND : HG_RECV : transfer->kind,
                              .peer = p2p ? proxy->peer : -1,
                              .seq = transfer->op_count + 1,
                              .state = HG_COMPLETED,
                              .called_us = proxy->stage_us[HG_STAGE_CREATE]};
        uint64_t key = hg_mix(transfer->op_count, hg_lane_key(model.kind, model.peer)),
                 id = (uintptr_t)hg_map_get(&ids, key);
        struct hg_op *op =
            id ? &evidence->detail.history.items[id - 1] : add_op(evidence, comm, model);
        hg_map_put(&ids, key, (void *)(uintptr_t)op->id);
        if (!hg_map_get(&launches, transfer->op_count))
            hg_map_put(&launches, transfer->op_count, (void *)(uintptr_t)op->id);
        op->group = (uintptr_t)hg_map_get(&launches, transfer->op_count);
        op->state = proxy->finished ? op->state : HG_ENQUEUED;
        add_transfer(evidence, op, *proxy);
    }
    hg_map_free(&ids);
    hg_map_free(&launches);
}

// The two traces count differently, but the first unfinished transfers are the running operation's.
static void copy_ops(struct hg_evidence *evidence, struct hg_comm *comm,
                     const struct hg_sighting *sighting) {
    const struct hg_transfer *first = NULL;
    HG_EACH(transfer, sighting->transfers)
        first = first || transfer->proxy.finished ? first : transfer;
    bool found_front = false;
    HG_EACH(model, sighting->ops) {
        const struct hg_op *op = add_op(evidence, comm, *model);
        comm->uncounted |= hg_is_p2p(op->kind);
        if (found_front || op->state == HG_COMPLETED)
            continue;
        found_front = true;
        HG_EACH(transfer, sighting->transfers) {
            if (first && transfer->op_count == first->op_count && transfer->kind == op->kind)
                add_transfer(evidence, op, transfer->proxy);
        }
    }
}

static struct hg_evidence *new_process(const struct hg_sighting *sighting) {
    struct hg_evidence *evidence =
        hg_foreign_evidence(sighting->from_map ? &map_source : &log_source, sighting->path,
                            (struct hg_sight){.arguments = true, .completion = true});
    struct hg_process *process = &evidence->snapshot.process;
    process->rank = sighting->origin.rank;
    process->pid = sighting->origin.pid;
    HG_SET_TEXT(process->host, sighting->origin.host);
    HG_SET_TEXT(process->launch, "communicator traces");
    return evidence;
}

static void add_comm(struct hg_evidence *evidence, struct hg_sighting *sighting) {
    struct hg_comm *comm =
        hg_foreign_comm(evidence, hg_mix(sighting->hash, 0) | 1, sighting->rank, sighting->size);
    comm->library_hash = sighting->hash;
    HG_SET_TEXT(comm->name, sighting->name);
    settle_transfers(&sighting->transfers);
    if (sighting->traced)
        copy_ops(evidence, comm, sighting);
    else
        derive_ops(evidence, comm, sighting);
    evidence->sees.arguments &= sighting->traced;
    evidence->sees.only_network |= !sighting->traced;
    evidence->snapshot.process.records_proxy |= sighting->transfers.count > 0;
    evidence->snapshot.time_us = HG_MAX(evidence->snapshot.time_us, latest_us(sighting));
}

static void number_ops(const hg_evidence_list *processes) {
    hg_gatherings gatherings = hg_gather_parties(processes);
    HG_EACH(parties, gatherings) {
        bool counts_p2p = false; // which only some members take part in
        HG_EACH(party, *parties)
            counts_p2p |= party->comm->uncounted;
        if (counts_p2p)
            hg_number_collectives(parties);
    }
    hg_number_pairs(&gatherings);
    hg_gatherings_free(&gatherings);
}

void hg_assemble_sightings(hg_sightings *sightings, struct hg_dossier *dossier) {
    hg_sightings chosen = one_per_seat(sightings, dossier);
    struct hg_map processes = {0};
    bool ranks_known = true;
    split_crowded_origins(&chosen);
    settle_sizes(&chosen);
    HG_EACH(sighting, chosen) {
        struct hg_evidence *evidence = hg_map_get(&processes, (*sighting)->origin.key);
        if (!evidence)
            hg_map_put(&processes, (*sighting)->origin.key,
                       evidence = *ADD(dossier->evidence) = new_process(*sighting));
        add_comm(evidence, *sighting);
        ranks_known &= (*sighting)->origin.rank >= 0;
    }
    number_ops(&dossier->evidence);
    HG_EACH(evidence, dossier->evidence) {
        // Without a host, a pid or a rank, only this tells the processes apart.
        (*evidence)->snapshot.process.started_us =
            (uint64_t)(evidence - dossier->evidence.items) + 1;
        hg_foreign_finish(*evidence);
        if (!ranks_known)
            (*evidence)->snapshot.process.rank = -1;
    }
    if (!ranks_known && dossier->evidence.count)
        hg_add_note(dossier->evidence.items[0],
                    hg_format("Ranks are those of the largest communicator here. For global ranks, "
                              "give each process a file named rank_N."));
    hg_sightings_free(sightings);
    free(chosen.items);
    hg_map_free(&processes);
}
