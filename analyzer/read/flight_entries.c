// Turns a Flight Recorder dump's entries into operations. A coalesced call is several entries whose
// state never changes, and a closing one that has the state of them all.
#include "flight.h"

#include "model/job.h"
#include "signature.h"

#include <string.h>

enum {
    MAX_FRAMES = 64, // searched for the caller
    MAX_TENSORS = 1 << 12,
    MAX_DIMENSIONS = 64,
};

struct entry {
    const struct hg_datum *fields;
    struct hg_op op;
    uint64_t collective_seq, p2p_seq;
    bool closes; // a coalesced call
    bool precedes_gap;
};

// What is kept for each group while its entries are read.
struct tail {
    const struct entry *previous;
    size_t open_from; // its operations from here on in the history may still be closed
    uint64_t last_p2p_seq;
    bool has_completed_later;
};

struct reading {
    struct hg_flight *flight;
    HG_ARRAY(struct entry) entries;
    struct tail *tails; // by communicator
    struct hg_map sites, statuses;
    bool any_completed;
};

static uint64_t count_elements(const struct hg_datum *tensors) {
    uint64_t total = 0;
    for (size_t i = 0; i < HG_MIN(hg_datum_length(tensors), MAX_TENSORS); i++) {
        const struct hg_datum *shape = hg_datum_at(tensors, i);
        uint64_t elements = 1;
        for (size_t d = 0; d < HG_MIN(hg_datum_length(shape), MAX_DIMENSIONS); d++)
            elements *= (uint64_t)hg_datum_number(hg_datum_at(shape, d), 0);
        total += elements;
    }
    return total;
}

// Only what must be equal on all members: splits may be uneven, and only a root has both sides.
static void read_arguments(const struct hg_datum *fields, struct hg_op *op) {
    if (!op->kind || op->kind == HG_ALL_TO_ALL || op->kind == HG_GATHER || op->kind == HG_SCATTER)
        return;
    bool by_output = op->kind == HG_REDUCE_SCATTER;
    op->type = hg_foreign_type(hg_datum_text(
        hg_datum_at(hg_datum_get(fields, by_output ? "output_dtypes" : "input_dtypes"), 0)));
    op->count = count_elements(hg_datum_get(fields, by_output ? "output_sizes" : "input_sizes"));
}

// "send 1->2" and "recv 3<-0" give this rank's place in the group, and then its peer's.
static void read_peer(const char *name, struct hg_op *op, struct hg_flight_group *group) {
    char *arrow;
    long own = strtol(name + strcspn(name, " "), &arrow, 10);
    if (!hg_starts_with(arrow, "->") && !hg_starts_with(arrow, "<-"))
        return;
    long peer = strtol(arrow + 2, NULL, 10);
    if (own >= 0 && own < HG_MAX_RANKS && peer >= 0 && peer < HG_MAX_RANKS) {
        group->own_place = (int)own;
        op->peer = (int)peer;
    }
}

// The innermost Python frame outside PyTorch.
static uint32_t read_site(struct reading *r, const struct hg_datum *frames) {
    for (size_t i = 0; i < HG_MIN(hg_datum_length(frames), MAX_FRAMES); i++) {
        const struct hg_datum *frame = hg_datum_at(frames, i);
        const char *file = hg_text_of(frame, "filename");
        if (!hg_ends_with(file, ".py") || strstr(file, "/torch/") || hg_starts_with(file, "torch/"))
            continue;
        uint64_t line = hg_count_of(frame, "line"), length = strlen(file),
                 key = hg_hash_bytes(line, file, length);
        uint32_t number = (uint32_t)(uintptr_t)hg_map_get(&r->sites, key);
        if (number)
            return number;
        struct hg_site *site = ADD(r->flight->evidence->detail.sites);
        site->number = (uint32_t)r->flight->evidence->detail.sites.count;
        site->line = (uint32_t)line;
        HG_SET_TEXT(site->file, length < sizeof site->file ? file : hg_basename(file));
        HG_SET_TEXT(site->function, hg_text_of(frame, "name"));
        hg_map_put(&r->sites, key, (void *)(uintptr_t)site->number);
        return site->number;
    }
    return 0;
}

// An operation that timed out is retired unfinished, and one whose communicator was aborted then
// seems to complete. Both count as aborted until something shows that they did finish.
static void read_state(struct reading *r, const struct hg_datum *fields, struct hg_op *op) {
    const char *state = hg_text_of(fields, "state");
    const struct hg_datum *duration = hg_datum_get(fields, "duration_ms");
    uint64_t timeout_us = hg_count_of(fields, "timeout_ms") * HG_MS;
    op->called_us = op->enqueued_us = hg_count_of(fields, "time_created_ns") / 1000;
    op->started_us = hg_count_of(fields, "time_discovered_started_ns") / 1000;
    op->ended_us = hg_count_of(fields, "time_discovered_completed_ns") / 1000;
    op->state = op->started_us || strcmp(state, "started") == 0 ? HG_STARTED : HG_ENQUEUED;
    r->flight->evidence->sees.start |= op->state == HG_STARTED;
    r->flight->timeout_us = HG_MAX(r->flight->timeout_us, timeout_us);
    bool completed = strcmp(state, "completed") == 0,
         overdue = timeout_us && hg_elapsed(op->called_us, op->ended_us) >= timeout_us;
    if (completed ? overdue : hg_count_of(fields, "retired")) {
        op->outcome = HG_ABORTED;
        op->ended_us = op->called_us + timeout_us;
    } else if (completed) {
        // The times of discovery are those of the watchdog's rounds, so only the duration is exact.
        double ms = duration && duration->type == HG_REAL ? duration->real
                                                          : (double)hg_datum_number(duration, -1);
        op->state = HG_COMPLETED;
        op->started_us = ms >= 0 && ms * HG_MS < (double)op->ended_us / 2
                             ? op->ended_us - (uint64_t)(ms * HG_MS)
                             : 0;
        r->any_completed = true;
    }
}

static bool read_entry(struct reading *r, const struct hg_datum *fields, size_t index,
                       struct hg_error *error) {
    static const char *const needed[] = {"record_id", "collective_seq_id", "process_group",
                                         "profiling_name", "state"};
    for (size_t i = 0; i < HG_COUNT(needed); i++)
        if (!hg_datum_get(fields, needed[i]))
            return hg_fail(
                error, "its entry %zu has no %s, as Flight Recorder's have had since version 2.4",
                index + 1, needed[i]);
    const char *name = hg_text_of(fields, "profiling_name"), *colon = strchr(name, ':'),
               *group_name = hg_datum_text(hg_datum_at(hg_datum_get(fields, "process_group"), 0));
    name = colon ? colon + 1 : name;
    struct hg_flight_group *group =
        hg_flight_group(r->flight, hg_hash_bytes(0, group_name, strlen(group_name)));
    struct hg_flight_status *status = hg_map_get(&r->statuses, hg_count_of(fields, "pg_id"));
    if (status) {
        group->status = status;
        status->claimed = true;
    }
    struct entry *entry = ADD(r->entries);
    *entry = (struct entry){fields, .collective_seq = hg_count_of(fields, "collective_seq_id"),
                            .p2p_seq = hg_count_of(fields, "p2p_seq_id")};
    entry->closes =
        hg_ends_with(name, "coalesced") && !hg_datum_length(hg_datum_get(fields, "input_sizes"));
    struct hg_op *op = &entry->op;
    op->id = op->group = hg_count_of(fields, "record_id") + 1;
    op->comm = hg_flight_comm(r->flight, group)->number;
    op->kind = entry->closes ? HG_KIND_UNKNOWN : hg_foreign_kind(name);
    op->peer = -1;
    if (hg_is_p2p(op->kind))
        read_peer(name, op, group);
    else
        op->seq = entry->collective_seq;
    read_arguments(fields, op);
    read_state(r, fields, op);
    op->site = read_site(r, hg_datum_get(fields, "frames"));
    group->has_entries = true;
    group->has_p2p |= entry->p2p_seq || hg_is_p2p(op->kind);
    return true;
}

static void copy_state(struct hg_op *to, const struct hg_op *from) {
    to->state = from->state;
    to->outcome = from->outcome;
    to->started_us = from->started_us;
    to->ended_us = from->ended_us;
}

static bool is_same_batch(const struct entry *earlier, const struct entry *entry) {
    return earlier && hg_is_p2p(earlier->op.kind) && earlier->p2p_seq == entry->p2p_seq &&
           earlier->collective_seq == entry->collective_seq;
}

static void add_entry(struct reading *r, const struct entry *entry) {
    hg_ops *history = &r->flight->evidence->detail.history;
    struct hg_flight_group *group = &r->flight->groups.items[entry->op.comm - 1];
    struct hg_comm *comm = hg_flight_comm(r->flight, group);
    struct tail *tail = &r->tails[entry->op.comm - 1];
    const struct entry *previous = tail->previous;
    bool same_count = previous && previous->collective_seq == entry->collective_seq,
         is_p2p = hg_is_p2p(entry->op.kind), batched = is_same_batch(previous, entry);
    comm->collectives.issued = HG_MAX(comm->collectives.issued, entry->collective_seq);
    group->counts_batches |= is_p2p && previous && !same_count && !r->flight->only_active;
    group->has_batches |= batched && (is_p2p || entry->closes);
    tail->previous = entry;
    tail->last_p2p_seq = entry->p2p_seq;
    if (entry->closes && batched) {
        for (size_t i = tail->open_from; i < history->count; i++)
            if (history->items[i].comm == comm->number)
                copy_state(&history->items[i], &entry->op);
    } else if (!is_p2p && same_count && hg_is_collective(previous->op.kind) && !previous->closes) {
        // The buffer may begin within the call on some ranks, so its parts cannot be compared.
        struct hg_op *first = &history->items[tail->open_from];
        first->kind = HG_KIND_UNKNOWN;
        first->type = HG_TYPE_UNKNOWN;
        first->count = 0;
        copy_state(first, &entry->op);
    } else if (!entry->closes || (previous ? !same_count : !entry->p2p_seq)) {
        if (!is_p2p || !batched)
            tail->open_from = history->count;
        *ADD(*history) = entry->op;
        history->items[history->count - 1].group = history->items[tail->open_from].id;
    }
}

// Leaving out completed entries takes away a closing one, but not those that it closed.
static bool was_closed_unseen(const struct reading *r, const struct entry *last) {
    const struct hg_flight_group *group = &r->flight->groups.items[last->op.comm - 1];
    uint64_t completed = group->status ? group->status->completed : 0;
    if (last->closes || last->op.state != HG_ENQUEUED || last->op.outcome)
        return false;
    if (!hg_is_p2p(last->op.kind))
        return !group->has_p2p && last->collective_seq <= completed;
    bool counts_p2p =
        completed != last->collective_seq && completed <= r->tails[last->op.comm - 1].last_p2p_seq;
    return (group->has_batches && last->precedes_gap) || (counts_p2p && last->p2p_seq <= completed);
}

static void drop_closed_unseen(struct reading *r) {
    hg_ops *history = &r->flight->evidence->detail.history;
    struct hg_map closed = {0};
    size_t at = 0, kept = 0;
    HG_EACH(entry, r->entries) {
        while (at + 1 < history->count && history->items[at + 1].id <= entry->op.id)
            at++;
        bool ends_run = entry->precedes_gap || entry == r->entries.items + r->entries.count - 1;
        if (ends_run && at < history->count && history->items[at].comm == entry->op.comm &&
            was_closed_unseen(r, entry))
            hg_map_put(&closed, history->items[at].group, entry);
    }
    HG_EACH(op, *history) {
        if (!hg_map_get(&closed, op->group))
            history->items[kept++] = *op;
    }
    history->count = kept;
    hg_map_free(&closed);
}

static void note_progress(struct reading *r) {
    hg_ops *history = &r->flight->evidence->detail.history;
    for (size_t i = history->count; i-- > 0;) {
        struct hg_op *op = &history->items[i];
        struct hg_flight_group *group = &r->flight->groups.items[op->comm - 1];
        struct tail *tail = &r->tails[op->comm - 1];
        // Backends without events, such as Gloo, retire everything without completing it.
        if (op->outcome && (tail->has_completed_later || !r->any_completed))
            copy_state(op, &(struct hg_op){.state = HG_COMPLETED, .ended_us = op->called_us});
        if (op->state != HG_COMPLETED)
            continue;
        tail->has_completed_later = true;
        group->finished = HG_MAX(group->finished, op->seq);
    }
    // An error also lets an operation complete, but then the watchdog does not retire it.
    HG_EACH(entry, r->entries) {
        struct hg_flight_group *group = &r->flight->groups.items[entry->op.comm - 1];
        if (entry->op.state == HG_COMPLETED && hg_needs_everyone(entry->op.kind) &&
            hg_count_of(entry->fields, "retired"))
            group->proven = HG_MAX(group->proven, entry->op.seq);
    }
}

static int compare_entries(const void *left, const void *right) {
    return HG_COMPARE(((const struct entry *)left)->op.id, ((const struct entry *)right)->op.id);
}

static void survey(struct reading *r) {
    struct hg_flight *flight = r->flight;
    HG_SORT(r->entries, compare_entries);
    bool gaps = false, any_retired = r->any_completed;
    for (size_t i = 0; i < r->entries.count; i++) {
        struct entry *entry = &r->entries.items[i];
        entry->precedes_gap = i + 1 < r->entries.count && entry[1].op.id > entry->op.id + 1;
        gaps |= entry->precedes_gap;
        any_retired |= entry->op.outcome != HG_NO_OUTCOME;
        flight->first_us = i ? flight->first_us : entry->op.called_us;
        flight->last_us = HG_MAX(flight->last_us, entry->op.called_us);
    }
    flight->whole = r->entries.count ? !gaps && r->entries.items[0].op.id == 1
                                     : flight->has_statuses && !flight->statuses.count;
    flight->only_active = !flight->whole && !any_retired;
}

bool hg_read_flight_entries(struct hg_flight *flight, const struct hg_datum *entries,
                            struct hg_error *error) {
    struct reading r = {flight};
    HG_EACH(status, flight->statuses)
        hg_map_put(&r.statuses, (uint64_t)status->pg_id, status);
    bool usable = true;
    for (size_t i = 0; usable && i < hg_datum_length(entries); i++)
        usable = read_entry(&r, hg_datum_at(entries, i), i, error);
    if (usable) {
        hg_ops *history = &flight->evidence->detail.history;
        *history = (hg_ops){NEW(struct hg_op, r.entries.count), 0, r.entries.count};
        r.tails = NEW(struct tail, flight->groups.count);
        survey(&r);
        HG_EACH(entry, r.entries)
            add_entry(&r, entry);
        if (flight->only_active)
            drop_closed_unseen(&r);
        note_progress(&r);
    }
    free(r.entries.items);
    free(r.tails);
    hg_map_free(&r.sites);
    hg_map_free(&r.statuses);
    return usable;
}
