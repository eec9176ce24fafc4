#include "hops.h"
#include "waits.h"

static struct hg_endpoint *add_endpoint(struct hg_endpoints *endpoints,
                                        const struct hg_member *member) {
    if (!member || hg_comm_slot_at(member->job_comm, member->comm->rank).member != member) {
        endpoints->lacks_some = true;
        return NULL;
    }
    struct hg_endpoint *endpoint = &endpoints->items[member->comm->rank];
    endpoint->member = member;
    return endpoint;
}

// False if a waiting rank has no place of its own in the communicator.
static bool add_endpoints(struct hg_endpoints *endpoints, const hg_waits *waits) {
    const struct hg_job_comm *job_comm = waits->items[0]->member->job_comm;
    bool needs_all = false;
    HG_EACH(entry, *waits) {
        struct hg_wait *wait = *entry;
        struct hg_endpoint *endpoint = add_endpoint(endpoints, wait->member);
        if (!endpoint)
            return false;
        if (hg_is_p2p(wait->op.kind))
            add_endpoint(endpoints, hg_comm_slot_at(job_comm, wait->op.peer).member);
        *ADD(endpoint->waits) = wait;
        needs_all |= !hg_is_p2p(wait->op.kind);
    }
    for (int place = 0; needs_all && place < job_comm->size; place++)
        add_endpoint(endpoints, job_comm->slots[place].member);
    return true;
}

static void prefetch_counters(const struct hg_endpoints *endpoints) {
    HG_SCOPED HG_ARRAY(const struct hg_member *) members = {0};
    HG_EACH(endpoint, *endpoints) {
        if (endpoint->member)
            *ADD(members) = endpoint->member;
    }
    hg_prefetch_counters(endpoints->facts, members.items, members.count);
}

static bool has_other_waits(const struct hg_facts *facts, const struct hg_endpoint *endpoint) {
    size_t active = 0;
    HG_EACH(wait, hg_state_of(facts, endpoint->member->rank)->waits)
        active += wait->member == endpoint->member && wait->state == HG_ACTIVE;
    return active > endpoint->waits.count;
}

static void read_counters(struct hg_endpoints *endpoints, struct hg_peer_traffic *traffic) {
    static const struct hg_counters none;
    prefetch_counters(endpoints);
    HG_EACH(endpoint, *endpoints) {
        endpoint->counters = &none;
        if (!endpoint->member)
            continue;
        const struct hg_rank *rank = endpoint->member->rank;
        const struct hg_counters *counters = hg_counters_of(endpoints->facts, endpoint->member);
        if (counters && counters->unread) {
            *ADD(traffic->unread) = rank->number;
            traffic->why_unread = traffic->why_unread ? traffic->why_unread : counters->unread;
        }
        if (counters && !counters->unread && !hg_state_of(endpoints->facts, rank)->outdated) {
            endpoint->counters = counters;
            endpoint->has_other_waits = has_other_waits(endpoints->facts, endpoint);
            traffic->moving |= counters->moving && endpoint->waits.count;
        } else {
            endpoint->member = NULL;
            endpoint->waits.count = 0;
            endpoints->lacks_some = true;
        }
    }
}

// Both ends of a link must have been read after the last thing that any member did.
static bool are_current(const struct hg_endpoints *endpoints) {
    const struct hg_rank *first = NULL;
    uint64_t first_us = UINT64_MAX;
    HG_EACH(endpoint, *endpoints) {
        if (!endpoint->member)
            continue;
        const struct hg_rank *rank = endpoint->member->rank;
        uint64_t read_us = endpoint->counters->read_us;
        if (hg_completion_after(endpoints->facts, endpoint->member, read_us) > read_us)
            return false;
        if (hg_job_time(rank, read_us) <= first_us) {
            first = rank;
            first_us = hg_job_time(rank, read_us);
        }
    }
    HG_EACH(endpoint, *endpoints) {
        if (!endpoint->member)
            continue;
        const struct hg_rank *rank = endpoint->member->rank;
        uint64_t limit_us = first_us + hg_clock_doubt_us(rank, first),
                 own_limit_us = limit_us - (uint64_t)rank->clock_offset_us;
        if (hg_completion_after(endpoints->facts, endpoint->member, own_limit_us) > own_limit_us)
            return false;
        HG_EACH(wait, endpoint->waits) {
            if (hg_wait_began_us(*wait) > limit_us)
                return false;
        }
    }
    return true;
}

// No sender goes further than a buffer beyond its credits.
static bool fit_together(const struct hg_endpoints *endpoints, bool is_p2p) {
    for (int channel = 0; channel < HG_MAX_CHANNELS; channel++) {
        HG_SCOPED hg_hops hops = hg_list_hops(endpoints, channel, is_p2p);
        HG_EACH(hop, hops) {
            if (!hg_is_by_proxy(hop) &&
                HG_MAX(hg_delivered(hop), hop->out->step) > hop->out->head + HG_BUFFER_STEPS)
                return false;
        }
    }
    return true;
}

static void note_proxy_traces(const struct hg_facts *facts, struct hg_endpoint *endpoint) {
    HG_EACH(wait, endpoint->waits) {
        struct hg_proxy_span own =
            hg_transfers_of(facts, endpoint->member->rank, (*wait)->op.id, (*wait)->op.id);
        HG_EACH(proxy, own)
            endpoint->has_traces |= hg_was_moved_by_gpu(*proxy);
    }
}

static void inspect(struct hg_endpoints *endpoints, const hg_waits *waits,
                    struct hg_peer_traffic *traffic) {
    bool has_p2p = false, has_collectives = false;
    HG_EACH(wait, *waits) {
        if (!hg_moves_data((*wait)->op.kind) || hg_is_one_sided((*wait)->op.kind) ||
            (*wait)->op.state != HG_STARTED)
            return;
        *(hg_runs_as_p2p((*wait)->op.kind) ? &has_p2p : &has_collectives) = true;
    }
    // A recorder that reads no counters shows in two ranks, which spares opening the other dumps.
    if ((!hg_counters_of(endpoints->facts, waits->items[0]->member) &&
         !hg_counters_of(endpoints->facts, waits->items[waits->count - 1]->member)) ||
        !add_endpoints(endpoints, waits))
        return;
    read_counters(endpoints, traffic);
    HG_EACH(wait, *waits) {
        if ((*wait)->op.start_presumed && hg_is_somewhere_in_graph(endpoints->facts, *wait))
            return;
    }
    if (!are_current(endpoints)) {
        traffic->moving = false;
        return;
    }
    if (traffic->moving || !fit_together(endpoints, false) || !fit_together(endpoints, true))
        return;
    traffic->was_read = !endpoints->lacks_some;
    HG_EACH(endpoint, *endpoints)
        note_proxy_traces(endpoints->facts, endpoint);
    if (has_collectives)
        hg_inspect_collective_hops(endpoints, traffic);
    if (has_p2p)
        hg_inspect_p2p_hops(endpoints, traffic);
    // A kernel runs one sort after the other, and nothing says which it is in.
    if (has_collectives && has_p2p) {
        traffic->owed.count = traffic->held.count = traffic->silent.count = 0;
        traffic->awaited.count = traffic->in_every_group.count = 0;
    }
    // The rest goes by exclusion, which needs every member.
    if (endpoints->lacks_some) {
        traffic->owed.count = traffic->held.count = traffic->silent.count = 0;
        traffic->awaited.count = traffic->behind.count = 0;
        traffic->in_every_group.count = traffic->in_any_group.count = 0;
        return;
    }
    HG_EACH(endpoint, *endpoints) {
        if (endpoint->has_traces && endpoint->waits.count)
            *ADD(traffic->begun) = endpoint->member->rank->number;
    }
}

struct hg_peer_traffic hg_inspect_peer_traffic(struct hg_facts *facts, const hg_waits *waits) {
    struct hg_peer_traffic traffic = {0};
    const struct hg_job_comm *job_comm = waits->items[0]->member->job_comm;
    if (!job_comm)
        return traffic;
    struct hg_endpoints endpoints = {facts, NEW(struct hg_endpoint, job_comm->size),
                                     (size_t)job_comm->size};
    inspect(&endpoints, waits, &traffic);
    hg_close_senders(facts, &endpoints.open);
    HG_EACH(endpoint, endpoints)
        free(endpoint->waits.items);
    free(endpoints.items);
    hg_ranks_sort_unique(&traffic.begun);
    hg_ranks_sort_unique(&traffic.silent);
    hg_ranks_sort_unique(&traffic.awaited);
    hg_ranks_sort_unique(&traffic.in_any_group);
    hg_ranks_sort_unique(&traffic.behind);
    hg_ranks_sort_unique(&traffic.unread);
    return traffic;
}

void hg_peer_traffic_free(struct hg_peer_traffic *traffic) {
    free(traffic->lost.items);
    free(traffic->owed.items);
    free(traffic->held.items);
    free(traffic->begun.items);
    free(traffic->silent.items);
    free(traffic->awaited.items);
    free(traffic->in_any_group.items);
    free(traffic->in_every_group.items);
    free(traffic->behind.items);
    free(traffic->unread.items);
}
