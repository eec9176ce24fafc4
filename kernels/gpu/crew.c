#include "gpu/crew.h"

#include "gpu/meeting.h"
#include "gpu/watch.h"
#include "support/error.h"

#include <stdlib.h>

struct unpaired {
    struct unpaired *next;
    struct signature call;
};

struct pair {
    uint64_t sends, receives;
    struct unpaired *oldest, *newest; // all sends, or all receives
};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct crew *registry;
static uint64_t crews_made;

static struct crew *create(const struct gpu *gpu) {
    size_t size = gpu->topology.crew_size;
    struct crew *crew = malloc(sizeof *crew);
    struct pair *pairs = calloc(size * size, sizeof *pairs);
    if (!crew || !pairs) {
        free(crew);
        free(pairs);
        return NULL;
    }
    *crew = (struct crew){registry,      gpu->context,      gpu->proxy->mesh.gate.ticket,
                          ++crews_made,  .size = (int)size, .patience_us = MEETING_MOST_PATIENCE_US,
                          .pairs = pairs};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&crew->changed, &attributes);
    pthread_mutex_init(&crew->lock, NULL);
    return registry = crew;
}

ncclResult_t crew_join(struct gpu *gpu) {
    pthread_mutex_lock(&registry_lock);
    struct crew *crew = registry;
    while (crew && (crew->context != gpu->context ||
                    !wire_tickets_match(&crew->ticket, &gpu->proxy->mesh.gate.ticket)))
        crew = crew->next;
    gpu->crew = crew = crew ? crew : create(gpu);
    if (crew) {
        crew->references++;
        gpu->crew_id = crew->id;
        pthread_mutex_lock(&crew->lock);
        crew->ranks[gpu->topology.crew_seat] = gpu->rank;
        crew->members[gpu->topology.crew_seat] = gpu;
        pthread_mutex_unlock(&crew->lock);
    }
    pthread_mutex_unlock(&registry_lock);
    return crew ? ncclSuccess : OUT_OF_MEMORY();
}

void crew_leave(struct gpu *gpu) {
    struct crew *crew = gpu->crew;
    if (!crew)
        return;
    pthread_mutex_lock(&crew->lock);
    crew->members[gpu->topology.crew_seat] = NULL;
    pthread_cond_broadcast(&crew->changed);
    pthread_mutex_unlock(&crew->lock);
}

static void drop_oldest(struct pair *pair) {
    struct unpaired *oldest = pair->oldest;
    pair->oldest = oldest->next;
    free(oldest);
}

void crew_release(struct crew *crew) {
    if (!crew)
        return;
    pthread_mutex_lock(&registry_lock);
    bool is_last = --crew->references == 0;
    for (struct crew **place = &registry; is_last && *place; place = &(*place)->next)
        if (*place == crew) {
            *place = crew->next;
            break;
        }
    pthread_mutex_unlock(&registry_lock);
    if (!is_last)
        return;
    for (int i = 0; i < crew->size * crew->size; i++)
        while (crew->pairs[i].oldest)
            drop_oldest(&crew->pairs[i]);
    meetings_free(crew->meetings);
    pthread_cond_destroy(&crew->changed);
    pthread_mutex_destroy(&crew->lock);
    free(crew->pairs);
    free(crew);
}

int crew_seat_of(const struct crew *crew, int rank) {
    for (int seat = 0; seat < crew->size; seat++)
        if (crew->ranks[seat] == rank)
            return seat;
    return -1;
}

void crew_fail_member(struct crew *crew, int seat, const struct signature *call) {
    struct gpu *member = crew->members[seat];
    if (member) {
        proxy_set_error(member->proxy, ncclInvalidUsage);
        watch_doom(member, call);
    }
}

static ncclResult_t pair_up(struct crew *crew, int own_seat, int other_seat, struct task *task) {
    bool is_send = task->operation.function == FUNCTION_SEND;
    struct pair *pair = &crew->pairs[is_send ? own_seat * crew->size + other_seat
                                             : other_seat * crew->size + own_seat];
    struct signature own = signature_of(&task->operation, crew->ranks[own_seat],
                                        is_send ? ++pair->sends : ++pair->receives);
    task->check.signature = own;
    if (!pair->oldest || pair->oldest->call.function == own.function) {
        struct unpaired *waiting = malloc(sizeof *waiting);
        if (!waiting)
            return OUT_OF_MEMORY();
        *waiting = (struct unpaired){.call = own};
        *(pair->oldest ? &pair->newest->next : &pair->oldest) = waiting;
        pair->newest = waiting;
        return ncclSuccess;
    }
    struct signature other = pair->oldest->call;
    drop_oldest(pair);
    if (!signature_compare(&own, &other))
        return ncclSuccess;
    ncclResult_t result = disagreement_fail(is_send ? &(struct disagreement){other, own, 1}
                                                    : &(struct disagreement){own, other, 1});
    crew_fail_member(crew, own_seat, &own);
    crew_fail_member(crew, other_seat, &other);
    return result;
}

ncclResult_t crew_check_message(struct gpu *gpu, struct task *task) {
    struct crew *crew = gpu->crew;
    pthread_mutex_lock(&crew->lock);
    ncclResult_t result =
        pair_up(crew, gpu->topology.crew_seat, crew_seat_of(crew, task->operation.peer), task);
    pthread_mutex_unlock(&crew->lock);
    return result;
}
