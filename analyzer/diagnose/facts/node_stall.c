#include "node_stall.h"

#include <string.h>

// A tree reduces towards its root and broadcasts from it, and neither waits for the other.
enum direction {
    UP = 1,
    DOWN = 2,
    BOTH = UP | DOWN,
};

// What runs by itself on one channel: a collective on a whole node, or one rank's sends and
// receives.
struct unit {
    unsigned blocked;  // the directions in which it may be waiting for the network
    uint32_t taken_in; // steps, by a ring
    bool has_parent, sends, receives;
};

// A transfer that waits for a GPU of its own node.
struct idle_transfer {
    const struct hg_wait *wait;
    const struct hg_proxy_op *proxy;
    const struct unit *unit;
    enum direction direction;
    bool with_parent;
};

struct survey {
    const struct hg_facts *facts;
    const struct hg_job_comm *job_comm;
    bool by_rank;
    bool has_groups; // some rank has launched several of the operations together
    struct hg_arena arena;
    struct hg_map units, seen_ranks, ranks_with_transfers;
    HG_ARRAY(struct idle_transfer) idle;
    struct hg_open_senders open;
    size_t transfers;
};

static uint64_t host_of(const struct survey *s, const struct hg_wait *wait) {
    return hg_host_key(s->facts, wait->member->rank);
}

static struct unit *unit_of(struct survey *s, const struct hg_rank *rank, int channel) {
    uint64_t key = hg_mix(s->by_rank ? hg_mix(0, rank->number) : hg_host_key(s->facts, rank),
                          (uint32_t)channel);
    struct unit *unit = hg_map_get(&s->units, key);
    if (!unit)
        hg_map_put(&s->units, key, unit = HG_ARENA_NEW(&s->arena, struct unit, 1));
    return unit;
}

// NCCL queues a tree's transfers in the order of the data: from a child before to it, and to the
// parent before from it.
static enum direction direction_of(const struct survey *s, const struct hg_wait *wait,
                                   const struct hg_proxy_op *proxy) {
    uint8_t algorithm = wait->op.algorithm;
    if ((algorithm != HG_ALGO_TREE && algorithm != HG_ALGO_NVLS_TREE) || s->has_groups)
        return BOTH;
    struct hg_proxy_span pair =
        hg_transfers_with(s->facts, wait->member->rank, wait->op.id, proxy->peer);
    HG_EACH(other, pair) {
        if ((*other)->channel == proxy->channel && (*other)->is_send != proxy->is_send &&
            (*other)->carrier == proxy->carrier)
            return proxy->id < (*other)->id ? UP : DOWN;
    }
    return BOTH;
}

static void add_transfer(struct survey *s, const struct hg_wait *wait,
                         const struct hg_proxy_op *proxy) {
    struct unit *unit = unit_of(s, wait->member->rank, proxy->channel);
    enum direction direction = direction_of(s, wait, proxy);
    bool with_parent = direction == (proxy->is_send ? UP : DOWN);
    unit->has_parent |= with_parent;
    *(proxy->is_send ? &unit->sends : &unit->receives) = true;
    if (!proxy->is_send && !s->has_groups && wait->op.algorithm == HG_ALGO_RING)
        unit->taken_in = proxy->steps_at[HG_STAGE_DONE];
    s->transfers++;
    hg_map_put(&s->ranks_with_transfers, wait->member->rank->number, unit);
    if (proxy->steps_at[proxy->is_send ? HG_STAGE_RECV : HG_STAGE_DONE] >=
        proxy->steps_at[HG_STAGE_CREATE])
        return;
    if (proxy->is_send ? hg_has_room_for_gpu(proxy)
                       : hg_has_data_for_gpu(s->facts, &s->open, wait, proxy))
        *ADD(s->idle) = (struct idle_transfer){wait, proxy, unit, direction, with_parent};
    else
        unit->blocked |= direction;
}

// The transfers that we look at may be queued behind these, and so not be under way.
static void add_earlier_transfers(struct survey *s, const struct hg_wait *wait) {
    const struct hg_rank *rank = wait->member->rank;
    if (hg_map_get(&s->seen_ranks, rank->number))
        return;
    hg_map_put(&s->seen_ranks, rank->number, wait->member);
    struct hg_proxy_span earlier = hg_transfers_of(s->facts, rank, 1, wait->op.group - 1);
    HG_EACH(proxy, earlier)
        unit_of(s, rank, (*proxy)->channel)->blocked = BOTH;
    s->transfers += earlier.count;
}

static bool has_no_excuse(const struct idle_transfer *idle) {
    // A ring sends a step for each one that it takes in, and so owes these whatever else it lacks.
    if (idle->proxy->is_send && idle->proxy->steps_at[HG_STAGE_RECV] < idle->unit->taken_in)
        return true;
    if (!idle->unit->has_parent)
        return !idle->unit->blocked;
    return idle->with_parent && !(idle->unit->blocked & idle->direction);
}

static bool is_fully_recorded(const struct survey *s) {
    HG_EACH(member, s->job_comm->members) {
        const struct hg_process *process = hg_process_of((*member)->rank);
        if (!process->records_proxy || process->dropped_proxy || !process->host[0] ||
            hg_state_of(s->facts, (*member)->rank)->outdated)
            return false;
    }
    return s->job_comm->members.count == (size_t)s->job_comm->size;
}

static size_t count_hosts_reached(const struct survey *s, const hg_waits *waits, uint64_t host) {
    HG_SCOPED struct hg_map reached = {0};
    HG_EACH(wait, *waits) {
        struct hg_proxy_span own =
            hg_transfers_of(s->facts, (*wait)->member->rank, (*wait)->op.id, (*wait)->op.id);
        for (size_t i = 0; host_of(s, *wait) == host && i < own.count; i++) {
            struct hg_rank *peer = hg_comm_slot_at(s->job_comm, own.items[i]->peer).rank;
            if (peer)
                hg_map_put(&reached, hg_host_key(s->facts, peer), peer);
        }
    }
    return reached.count;
}

// In an NVLink domain of several hosts, a host also waits for the others with no record of it.
static bool is_whole_node(struct survey *s, const hg_waits *waits,
                          const struct hg_node_stall *stall) {
    HG_SCOPED struct hg_map hosts = {0};
    bool all_pass_data_on = stall->proxy && !s->by_rank;
    HG_EACH(member, s->job_comm->members) {
        hg_map_put(&hosts, hg_host_key(s->facts, (*member)->rank), *member);
        if (all_pass_data_on) {
            const struct unit *unit = unit_of(s, (*member)->rank, stall->proxy->channel);
            all_pass_data_on = unit->sends && unit->receives;
        }
    }
    if (stall->wait->member->comm->nodes)
        return stall->wait->member->comm->nodes == hosts.count;
    return stall->proxy &&
           (all_pass_data_on ||
            count_hosts_reached(s, waits, host_of(s, stall->wait)) + 1 == hosts.count);
}

// Under PXN a send goes over NVLink into its carrier's GPU, so either may be why it has no data.
static bool is_needed_by_all(const struct survey *s, const struct hg_rank *rank) {
    HG_EACH(idle, s->idle) {
        const struct hg_rank *owner = idle->wait->member->rank;
        if (owner != rank && hg_carrier_of(s->facts, owner, idle->proxy) != rank)
            return false;
    }
    return true;
}

// A rank may be waiting for a node-mate, unless that one's own transfers show it running.
static const struct hg_rank *single_out(const struct survey *s, const hg_waits *waits) {
    const struct idle_transfer *first = s->idle.items;
    const struct hg_rank *owner = first->wait->member->rank,
                         *carrier = hg_carrier_of(s->facts, owner, first->proxy);
    HG_EACH(wait, *waits) {
        if (host_of(s, *wait) == host_of(s, first->wait) &&
            !hg_map_get(&s->ranks_with_transfers, (*wait)->member->rank->number))
            return NULL;
    }
    // With one node-mate, the NVLink between them may be dead at either end.
    size_t mates = 0;
    HG_EACH(member, s->job_comm->members)
        mates += (*member)->rank != owner &&
                 hg_host_key(s->facts, (*member)->rank) == host_of(s, first->wait);
    if (mates == 1)
        return NULL;
    bool by_owner = is_needed_by_all(s, owner);
    if (by_owner == (carrier != owner && is_needed_by_all(s, carrier)))
        return NULL;
    return by_owner ? owner : carrier;
}

// Where no transfer is left, the ranks that still wait are waiting for each other.
static bool find_last_node(const struct survey *s, const hg_waits *waits) {
    uint64_t host = host_of(s, waits->items[0]);
    HG_EACH(wait, *waits) {
        if (host_of(s, *wait) != host)
            return false;
        if ((*wait)->member->comm->nodes > 1 && (!(*wait)->op.channels || hg_uses_collnet(*wait)))
            return false;
    }
    HG_EACH_RANK(rank, s->facts->job) {
        if (rank->evidence && hg_host_key(s->facts, rank) != host)
            return true;
    }
    return false;
}

static bool find(struct survey *s, const hg_waits *waits, struct hg_node_stall *stall) {
    HG_EACH(entry, *waits) {
        const struct hg_wait *wait = *entry;
        if (wait->member->job_comm != s->job_comm)
            return false;
        add_earlier_transfers(s, wait);
        struct hg_proxy_span own =
            hg_transfers_of(s->facts, wait->member->rank, wait->op.id, wait->op.id);
        HG_EACH(proxy, own)
            add_transfer(s, wait, *proxy);
    }
    size_t kept = 0;
    HG_EACH(idle, s->idle) {
        if (has_no_excuse(idle))
            s->idle.items[kept++] = *idle;
    }
    s->idle.count = kept;
    *stall = (struct hg_node_stall){waits->items[0]};
    if (!kept)
        return !s->transfers && find_last_node(s, waits);
    *stall = (struct hg_node_stall){s->idle.items->wait, s->idle.items->proxy,
                                    s->by_rank ? single_out(s, waits) : NULL};
    HG_EACH(idle, s->idle) {
        if (host_of(s, idle->wait) != host_of(s, stall->wait))
            return false;
    }
    return true;
}

bool hg_find_node_stall(const struct hg_facts *facts, const hg_waits *waits,
                        struct hg_node_stall *stall) {
    struct survey s = {facts, waits->items[0]->member->job_comm, .by_rank = true};
    HG_EACH(wait, *waits) {
        s.by_rank &= hg_runs_as_p2p((*wait)->op.kind);
        s.has_groups |= (*wait)->op.group != (*wait)->op.id;
    }
    bool found = s.job_comm && is_fully_recorded(&s) && find(&s, waits, stall) &&
                 is_whole_node(&s, waits, stall);
    hg_close_senders(facts, &s.open);
    hg_map_free(&s.units);
    hg_map_free(&s.seen_ranks);
    hg_map_free(&s.ranks_with_transfers);
    free(s.idle.items);
    hg_arena_free(&s.arena);
    return found;
}
