#include "launch.h"

#include "core/recorder.h"
#include "errors.h"
#include "gpu/copies.h"
#include "gpu/graphs.h"
#include "gpu/marks.h"
#include "hot_path.h"
#include "inspect/callsite.h"
#include "lifecycle.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local struct hg_thread this_thread;
static pthread_key_t cleanup_key;

// Where the compiler sees the variable itself, it looks it up again at each use.
struct hg_thread *hg_thread(void) {
    struct hg_thread *thread = &this_thread;
    __asm__("" : "+r"(thread));
    return thread;
}

static uint32_t id_of(struct hg_thread *thread) {
    if (!thread->id) {
        thread->id = hg_thread_id();
        hg_follow_copies_of_thread();
    }
    return thread->id;
}

static void free_parts(void *thread) {
    hg_parts *parts = &((struct hg_thread *)thread)->parts;
    free(parts->items);
    *parts = (hg_parts){0};
}

static void create_cleanup_key(void) {
    pthread_key_create(&cleanup_key, free_parts);
}

HG_APART static struct hg_part *grow_parts(struct hg_thread *thread) {
    if (!thread->parts.capacity) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, create_cleanup_key);
        pthread_setspecific(cleanup_key, thread);
    }
    return HG_PUSH(thread->parts);
}

HG_INLINE struct hg_part *new_part(struct hg_thread *thread, struct hg_tracked *comm) {
    hg_parts *parts = &thread->parts;
    struct hg_part *part =
        parts->count < parts->capacity ? &parts->items[parts->count++] : grow_parts(thread);
    if (!part)
        return NULL;
    HG_CLEAR(*part);
    part->comm = comm;
    return part;
}

HG_INLINE struct hg_part *part_for(struct hg_thread *thread, struct hg_tracked *comm,
                                   void *stream) {
    HG_EACH(part, thread->parts) {
        if (part->comm == comm && part->stream == stream && hg_moves_data(part->kind))
            return part;
    }
    struct hg_part *part = new_part(thread, comm);
    if (part) {
        part->stream = stream;
        part->graph_first = SIZE_MAX;
        part->graph = comm->gpu ? hg_graph_capturing(comm->gpu, stream) : NULL;
    }
    return part;
}

struct hg_part *hg_launch_part(struct hg_thread *thread, struct hg_tracked *comm, void *stream) {
    return part_for(thread, comm, stream);
}

HG_APART static uint32_t new_site(struct hg_ring *ring, uint64_t key, const void *caller) {
    static bool full;
    if (HG_LOAD(full))
        return 0;
    struct hg_place place = {0};
    hg_callsite_describe(caller, &place);
    if (!place.file[0])
        return 0;
    struct hg_site site = {.offset = place.offset, .line = place.line};
    HG_SET_TEXT(site.file, place.file);
    HG_SET_TEXT(site.function, place.function);
    HG_SET_TEXT(site.via, place.via);
    uint32_t number = hg_record_site(ring, key, &site);
    if (!number)
        HG_STORE(full, true);
    return number;
}

static uint32_t site_of(struct hg_ring *ring, const void *caller) {
    uint64_t key = hg_callsite_key(caller);
    uint32_t number = hg_find_site(ring, key);
    return number ? number : new_site(ring, key, caller);
}

HG_INLINE void append(struct hg_ring *ring, struct hg_thread *thread, struct hg_part *part,
                      struct hg_op *op) {
    op->group = thread->group;
    op->in_open_group = thread->group_depth > 0 && !thread->launching;
    thread->ref = hg_record_op(ring, part->comm->record, op);
    thread->group = op->group;
    if (!thread->ref)
        return;
    struct hg_op_slot *last = hg_find_op(ring, part->last);
    if (last)
        HG_STORE(last->next, thread->ref);
    else
        part->first = thread->ref;
    part->last = thread->ref;
}

HG_APART static void add_captured(struct hg_ring *ring, struct hg_thread *thread,
                                  struct hg_part *part) {
    const struct hg_op *op = &thread->op;
    hg_graph_add(part, op);
    if (!part->first && hg_is_collective(op->kind)) {
        struct hg_op capture = {.kind = HG_CAPTURE,
                                .peer = -1,
                                .stream = op->stream,
                                .thread = op->thread,
                                .site = op->site,
                                .called_us = op->called_us};
        append(ring, thread, part, &capture);
    }
    thread->ref = 0;
}

struct hg_part *hg_launch_add(struct hg_ring *ring, struct hg_thread *thread,
                              struct hg_tracked *comm, const struct hg_op *op, const void *caller) {
    bool moves_data = hg_moves_data(op->kind);
    struct hg_part *part =
        moves_data ? part_for(thread, comm, (void *)(uintptr_t)op->stream) : new_part(thread, comm);
    thread->comm = comm;
    thread->part = part;
    thread->ref = 0;
    if (!part)
        return NULL;
    if (!part->kind)
        part->kind = op->kind;
    thread->previous = part->last;
    thread->op = *op;
    thread->op.thread = id_of(thread);
    thread->op.site = site_of(ring, caller);
    thread->op.called_us = hg_ring_stamp(ring);
    if (part->graph) {
        add_captured(ring, thread, part);
        return part;
    }
    append(ring, thread, part, &thread->op);
    if (moves_data && HG_LOAD(ring->header->process.plugin_version) == 4)
        hg_comm_expect_plan(comm, thread->ref);
    if (moves_data && thread->launching && !comm->gpu)
        hg_record_state(ring, thread->ref, HG_STARTED, thread->op.called_us);
    return part;
}

HG_APART void hg_launch_reject(struct hg_ring *ring, struct hg_thread *thread,
                               ncclResult_t result) {
    struct hg_part *part = thread->part;
    if (part->graph) {
        hg_graph_take_back(part);
        return;
    }
    hg_record_rejection(ring, part->comm->record, thread->ref, &thread->op, hg_result_of(result),
                        hg_ring_now(ring));
    // Its slot may now be reused, so it cannot stay a link in the chain.
    struct hg_op_slot *previous = hg_find_op(ring, thread->previous);
    if (previous)
        HG_STORE(previous->next, 0);
    else
        part->first = 0;
    part->last = thread->previous;
}

HG_APART HG_HOT void hg_launch_begin(struct hg_ring *ring, struct hg_thread *thread) {
    thread->launching = true;
    HG_EACH(part, thread->parts) {
        struct hg_op_slot *slot = hg_find_op(ring, part->first);
        for (; slot && slot->op.in_open_group; slot = hg_find_op(ring, slot->next))
            HG_STORE(slot->op.in_open_group, false);
        if (!hg_moves_data(part->kind))
            continue;
        if (part->graph)
            hg_graph_begin_part(part);
        else if (part->comm->gpu)
            part->mark = hg_mark_begin(part->comm, part->stream, id_of(thread), HG_NCCL_CALL);
        else
            hg_record_chain_state(ring, part->first, HG_STARTED, hg_ring_stamp(ring));
    }
}

HG_APART static void lose_track(struct hg_ring *ring, struct hg_part *part, uint64_t now_us) {
    HG_STORE(part->comm->record->untracked, true);
    hg_record_chain_state(ring, part->first, HG_ENQUEUED, now_us);
    hg_record_chain_outcome(ring, part->first, HG_UNTRACKED, HG_SUCCESS, now_us);
}

static void finish(struct hg_ring *ring, struct hg_part *part, ncclResult_t result) {
    uint64_t now_us = hg_ring_stamp(ring);
    bool on_gpu = hg_moves_data(part->kind) && part->comm->gpu && !part->graph;
    if (part->graph)
        hg_graph_end_part(part, result == ncclSuccess);
    if (result != ncclSuccess) {
        hg_mark_cancel(part->mark);
        hg_record_chain_outcome(ring, part->first, HG_FAILED, hg_result_of(result), now_us);
        // A call that our own abort ended has no error to tell.
        if (HG_LOAD(part->comm->record->phase) < HG_DESTROYED)
            hg_comm_note_error(part->comm, result);
    } else if (!on_gpu) {
        hg_record_chain_state(ring, part->first, HG_COMPLETED, now_us);
    } else {
        hg_record_chain_state(ring, part->first, HG_ENQUEUED, now_us);
        if (!hg_mark_end(part->mark, part->first))
            lose_track(ring, part, now_us);
    }
    if (!hg_moves_data(part->kind))
        hg_lifecycle_finish(ring, part, result);
}

// A non-blocking call launches later on another thread, so a mark set now could precede its
// kernel. The job has to poll before it goes on, and that is when the part ends.
HG_APART static void defer(struct hg_ring *ring, struct hg_part *part) {
    struct hg_tracked *comm = part->comm;
    ncclComm_t handle = part->child == comm && comm->out ? HG_LOAD(*comm->out) : NULL;
    if (handle)
        hg_comm_bind(comm, handle);
    pthread_mutex_lock(&comm->lock);
    struct hg_part *kept = HG_PUSH(comm->deferred);
    part->ticket = HG_ADD(comm->tickets, 1);
    part->deferred_us = hg_ring_now(ring);
    part->thread = hg_thread_id();
    if (kept)
        *kept = *part;
    HG_STORE(comm->has_deferred, true);
    pthread_mutex_unlock(&comm->lock);
    if (!kept)
        lose_track(ring, part, hg_ring_now(ring));
}

static void close_launch(struct hg_thread *thread) {
    thread->parts.count = 0;
    thread->group = 0;
    thread->launching = false;
}

// Non-blocking init answers ncclSuccess in some versions while it is still under way. Nothing
// can be polled after a destroy or an abort.
static bool ends_later(const struct hg_part *part, ncclResult_t result) {
    if (part->kind == HG_DESTROY || part->kind == HG_ABORT)
        return false;
    bool unsure = !hg_moves_data(part->kind) && part->comm->record->nonblocking;
    return result == ncclInProgress || (result == ncclSuccess && unsure);
}

HG_APART HG_HOT void hg_launch_end(struct hg_ring *ring, struct hg_thread *thread,
                                   ncclResult_t result) {
    HG_EACH(part, thread->parts) {
        if (ends_later(part, result))
            defer(ring, part);
        else
            finish(ring, part, result == ncclInProgress ? ncclSuccess : result);
    }
    close_launch(thread);
}

HG_APART void hg_launch_abandon(struct hg_ring *ring, struct hg_thread *thread,
                                enum hg_outcome outcome) {
    uint64_t now_us = hg_ring_now(ring);
    for (size_t i = thread->parts.count; i-- > 0;) {
        struct hg_part *part = &thread->parts.items[i];
        hg_mark_cancel(part->mark);
        if (part->graph)
            hg_graph_end_part(part, outcome == HG_UNTRACKED);
        if (outcome == HG_UNTRACKED)
            lose_track(ring, part, now_us);
        else
            hg_record_chain_rejection(ring, part->comm->record, part->first, now_us);
    }
    close_launch(thread);
}

// Another thread's mark could land after whatever the launching thread does next, so it steps in
// only if that thread does not poll.
static bool may_settle(const struct hg_ring *ring, const struct hg_part *part) {
    return !hg_moves_data(part->kind) || part->thread == hg_thread_id() ||
           hg_elapsed(part->deferred_us, hg_ring_now(ring)) > HG_SECOND;
}

static bool take_deferred(const struct hg_ring *ring, struct hg_tracked *comm, uint64_t tickets,
                          bool owns_comm, struct hg_part *part) {
    pthread_mutex_lock(&comm->lock);
    hg_parts *parts = &comm->deferred;
    bool taken = parts->count && parts->items[0].ticket <= tickets &&
                 (owns_comm || may_settle(ring, parts->items));
    if (taken) {
        *part = parts->items[0];
        memmove(parts->items, parts->items + 1, --parts->count * sizeof *part);
    }
    HG_STORE(comm->has_deferred, parts->count > 0);
    pthread_mutex_unlock(&comm->lock);
    return taken;
}

static void settle(struct hg_ring *ring, struct hg_tracked *comm,
                   const struct hg_poll_result *poll) {
    struct hg_part part;
    while (poll->state != ncclInProgress && HG_LOAD(comm->has_deferred) &&
           take_deferred(ring, comm, poll->tickets, poll->owns_comm, &part))
        finish(ring, &part, poll->state);
}

// NCCL reports a shrink on the parent, and the job may then let go of the child's variable.
static void settle_children(struct hg_ring *ring, const struct hg_backend *backend,
                            const struct hg_tracked *parent, ncclResult_t state) {
    for (uint32_t i = 0; i < hg_comm_count(); i++) {
        struct hg_tracked *child = hg_comm_at(i);
        ncclComm_t *out = HG_LOAD(child->out);
        // A quick one had its handle, and was bound, before the call returned.
        bool forming = out || HG_LOAD(child->record->phase) == HG_INITIALIZING;
        if (!forming || !HG_LOAD(child->has_deferred) ||
            child->record->parent != parent->record->number)
            continue;
        ncclComm_t handle = out ? HG_LOAD(*out) : hg_comm_handle(child);
        struct hg_poll_result poll = {state, HG_LOAD(child->tickets)};
        if (state == ncclSuccess && !handle)
            continue;
        if (state == ncclSuccess) {
            hg_comm_bind(child, handle);
            backend->ncclCommGetAsyncError(hg_comm_handle(child), &poll.state);
        }
        settle(ring, child, &poll);
    }
}

HG_APART void hg_launch_settle(struct hg_ring *ring, const struct hg_backend *backend,
                               struct hg_tracked *comm, const struct hg_poll_result *poll) {
    if (poll->state == ncclInProgress)
        return;
    settle(ring, comm, poll);
    if (HG_LOAD(comm->forming_children))
        settle_children(ring, backend, comm, poll->state);
    // A split is recorded on its parent, and the job may poll either.
    struct hg_tracked *parent = HG_LOAD(comm->record->phase) == HG_INITIALIZING
                                    ? hg_comm_numbered(comm->record->parent)
                                    : NULL;
    if (parent && comm->record->origin == HG_SPLIT)
        settle(ring, parent, &(struct hg_poll_result){poll->state, HG_LOAD(parent->tickets)});
}

void hg_launch_cancel_deferred(struct hg_ring *ring, struct hg_tracked *comm) {
    for (struct hg_part part; take_deferred(ring, comm, UINT64_MAX, true, &part);) {
        hg_mark_cancel(part.mark);
        if (part.graph)
            hg_graph_end_part(&part, false);
        if (part.child && part.child != comm)
            hg_lifecycle_close(ring, part.child, HG_INIT_FAILED);
    }
}

struct hg_part *hg_call_begin(struct hg_ring *ring, struct hg_tracked *comm, const struct hg_op *op,
                              const void *caller) {
    int saved = errno;
    struct hg_thread *thread = hg_thread();
    thread->depth++;
    struct hg_part *part = hg_launch_add(ring, thread, comm, op, caller);
    if (!thread->group_depth)
        hg_launch_begin(ring, thread);
    errno = saved;
    return part;
}

// Jobs find out by trying whether a communicator has symmetric memory, and go on without.
static bool was_refused(enum hg_kind kind, ncclResult_t result) {
    if (hg_kind_has(kind, HG_BARRIER | HG_ONE_SIDED))
        return result == ncclInvalidArgument || result == ncclInvalidUsage;
    return result == ncclInvalidArgument && hg_moves_data(kind);
}

HG_HOT ncclResult_t hg_call_end(ncclResult_t result) {
    int saved = errno;
    struct hg_thread *thread = hg_thread();
    struct hg_ring *ring = hg_recording();
    if (ring && thread->part && result != ncclSuccess && was_refused(thread->op.kind, result)) {
        hg_launch_reject(ring, thread, result);
        if (!thread->group_depth)
            hg_launch_abandon(ring, thread, HG_REJECTED);
    } else if (ring && !thread->group_depth) {
        hg_launch_end(ring, thread, result);
    }
    thread->comm = NULL;
    thread->part = NULL;
    thread->ref = 0;
    thread->depth--;
    errno = saved;
    return result;
}

struct hg_tracked *hg_comm_to_record(const struct hg_backend *backend, ncclComm_t handle,
                                     const void *caller) {
    struct hg_ring *ring = hg_recording();
    struct hg_tracked *comm =
        ring && hg_call_is_the_jobs(backend, caller) ? hg_comm_find(handle) : NULL;
    bool unsettled = comm && (HG_LOAD(comm->has_deferred) || HG_LOAD(comm->forming_children) ||
                              HG_LOAD(comm->record->phase) == HG_INITIALIZING);
    // A blocking communicator is deferred too if it was grouped with one that is not.
    if (unsettled && (comm->record->nonblocking || HG_LOAD(comm->has_deferred)) &&
        backend->ncclCommGetAsyncError) {
        struct hg_poll_result poll = {ncclInProgress, HG_LOAD(comm->tickets), true};
        backend->ncclCommGetAsyncError(handle, &poll.state);
        hg_launch_settle(ring, backend, comm, &poll);
    }
    return comm;
}

HG_HOT bool hg_operation_begin(const struct hg_backend *backend, ncclComm_t handle,
                               const struct hg_op *op, const void *caller) {
    struct hg_ring *ring = hg_recording();
    struct hg_tracked *comm = ring ? hg_comm_to_record(backend, handle, caller) : NULL;
    if (comm)
        hg_call_begin(ring, comm, op, caller);
    else if (ring && HG_LOAD(ring->header->process.unrecorded_comms))
        HG_STORE(ring->header->process.progress_us, hg_ring_now(ring));
    return comm;
}
