#include "gpu/meeting.h"

#include "gpu/enqueue.h"
#include "gpu/streams.h"
#include "gpu/watch.h"
#include "support/error.h"
#include "support/system.h"

#include <stdlib.h>
#include <time.h>

enum {
    DEFAULT_HARDWARE_QUEUES = 8,
    LEAST_PATIENCE_US = 1000,
    LOOK_US = 20000,
};

struct meeting {
    struct meeting *next;
    uint64_t number;
    int arrivals, sleepers;
    enum {
        MEETING_GATHERING,
        MEETING_LAUNCHED,
        MEETING_DISPERSED, // each thread launches for itself
        MEETING_FAILED,
    } state;
    ncclResult_t result;
    // By seat. A call's number is 0 until its rank comes.
    struct signature calls[GPU_MAX_DOMAIN];
    struct seat *guests[GPU_MAX_DOMAIN];
    void *streams[GPU_MAX_DOMAIN];
};

void meetings_free(struct meeting *meetings) {
    while (meetings) {
        struct meeting *next = meetings->next;
        free(meetings);
        meetings = next;
    }
}

ncclResult_t meeting_launch(struct seat *const *seats, int count,
                            ncclResult_t (*enqueue)(struct seat *const *, int)) {
    bool taken[GPU_MAX_DOMAIN] = {0};
    for (int first = 0; first < count; first++) {
        struct seat *together[GPU_MAX_DOMAIN];
        int size = 0;
        for (int i = first; i < count && (size || !taken[first]); i++)
            if (seats[i]->capture == seats[first]->capture) {
                together[size++] = seats[i];
                taken[i] = true;
            }
        if (size)
            RETURN_IF_FAILED(enqueue(together, size));
    }
    return ncclSuccess;
}

static const struct signature *call_at(const void *meeting, int seat) {
    const struct signature *call = &((const struct meeting *)meeting)->calls[seat];
    return call->number ? call : NULL;
}

static void fail_arrivals(struct crew *crew, const struct meeting *meeting) {
    for (int seat = 0; seat < crew->size; seat++)
        if (call_at(meeting, seat))
            crew_fail_member(crew, seat, &meeting->calls[seat]);
}

// One kernel has one set of arguments, so a crew compares even when the communicator is not strict.
static void compare(struct crew *crew, struct meeting *meeting) {
    const struct signature *first = NULL;
    bool agree = true;
    for (int seat = 0; seat < crew->size; seat++) {
        const struct signature *call = call_at(meeting, seat);
        first = first ? first : call;
        agree &= !call || !signature_compare(first, call);
    }
    if (agree)
        return;
    struct disagreement sides = disagreement_find(call_at, meeting, crew->size);
    meeting->state = MEETING_FAILED;
    meeting->result = disagreement_fail(&sides);
    fail_arrivals(crew, meeting);
}

static void launch_for_all(struct crew *crew, struct meeting *meeting, struct seat *const *seats,
                           int count) {
    struct seat *all[GPU_MAX_DOMAIN];
    for (int i = 0; i < count; i++)
        all[i] = seats[i];
    for (int seat = 0; seat < crew->size; seat++)
        if (meeting->guests[seat])
            all[count++] = meeting->guests[seat];
    meeting->result = enqueue_collective(all, count);
    meeting->state = meeting->result == ncclSuccess ? MEETING_LAUNCHED : MEETING_FAILED;
    crew->patience_us = smaller(MEETING_MOST_PATIENCE_US, 2 * crew->patience_us);
}

// One thread may make the ranks' calls in turn, with no group, so a small crew waits only so long.
// A larger one cannot run apart, nor can one in the stream that all threads have by default.
static bool can_run_apart(const struct crew *crew, const struct seat *seat) {
    const char *setting = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    long queues = setting ? strtol(setting, NULL, 10) : 0;
    return crew->size <= (queues > 0 ? queues : DEFAULT_HARDWARE_QUEUES) &&
           (uintptr_t)seat->stream >= DRIVER_STREAM_PER_THREAD;
}

// A kernel behind one that waits for it would never start.
static void check_stream_is_free(struct crew *crew, struct meeting *meeting,
                                 const struct seat *late) {
    if ((uintptr_t)late->stream == DRIVER_STREAM_PER_THREAD || late->capture)
        return;
    for (int seat = 0; seat < crew->size && meeting->state == MEETING_DISPERSED; seat++) {
        if (!call_at(meeting, seat) || meeting->streams[seat] != late->stream)
            continue;
        meeting->state = MEETING_FAILED;
        meeting->result = FAIL(
            ncclInvalidUsage, "ranks %d and %d share a stream, so they must call %s in one group",
            crew->ranks[seat], late->gpu->rank, operation_function_name(late->call.function));
        fail_arrivals(crew, meeting);
    }
}

static ncclResult_t check_members(const struct crew *crew, const struct gpu *own) {
    RETURN_IF_FAILED(own->proxy->error);
    if (watch_has_stopped(own))
        return FAIL(own->proxy->revoked ? ncclInvalidUsage : ncclInternalError,
                    "rank %d: the communicator was %s during the call", own->rank,
                    own->proxy->revoked ? "revoked" : "aborted");
    for (int seat = 0; seat < crew->size; seat++)
        if (!crew->members[seat] || watch_has_stopped(crew->members[seat]))
            return FAIL(ncclRemoteError, "rank %d needs rank %d, which has closed the communicator",
                        own->rank, crew->ranks[seat]);
    return ncclSuccess;
}

// Returns this thread's own failure, if it has one.
static ncclResult_t sleep_as_guests(struct crew *crew, struct meeting *meeting,
                                    struct seat *const *seats, int count) {
    uint64_t deadline_us =
        can_run_apart(crew, seats[0]) ? system_now_us() + crew->patience_us : UINT64_MAX;
    ncclResult_t result = ncclSuccess;
    for (int i = 0; i < count && result == ncclSuccess; i++) {
        result = streams_hand_over(seats[i]);
        seats[i]->is_guest = true;
        meeting->guests[seats[i]->gpu->topology.crew_seat] = seats[i];
    }
    meeting->sleepers++;
    while (meeting->state == MEETING_GATHERING) {
        uint64_t now_us = system_now_us(), wake_us = smaller(deadline_us, now_us + LOOK_US);
        if (result == ncclSuccess)
            result = check_members(crew, seats[0]->gpu);
        if (result != ncclSuccess) {
            meeting->state = MEETING_FAILED;
            meeting->result = result == ncclInternalError ? ncclRemoteError : result;
        } else if (now_us >= deadline_us) {
            crew->patience_us = LEAST_PATIENCE_US + (crew->patience_us - LEAST_PATIENCE_US) / 2;
            meeting->state = MEETING_DISPERSED;
            compare(crew, meeting);
        } else {
            struct timespec wake = {(time_t)(wake_us / 1000000), (long)(wake_us % 1000000 * 1000)};
            pthread_cond_timedwait(&crew->changed, &crew->lock, &wake);
        }
    }
    meeting->sleepers--;
    for (int i = 0; i < count; i++) {
        seats[i]->is_guest = false;
        if (meeting->state == MEETING_LAUNCHED && result == ncclSuccess)
            result = streams_take_back(seats[i]);
    }
    return result;
}

static ncclResult_t take_part(struct crew *crew, struct meeting *meeting, struct seat *const *seats,
                              int count, bool *is_launched) {
    bool is_captured = false;
    for (int i = 0; i < count; i++)
        check_stream_is_free(crew, meeting, seats[i]);
    for (int i = 0; i < count; i++) {
        meeting->streams[seats[i]->gpu->topology.crew_seat] = seats[i]->stream;
        meeting->calls[seats[i]->gpu->topology.crew_seat] = seats[i]->call;
        is_captured |= seats[i]->capture != 0;
    }
    meeting->arrivals += count;
    bool is_last = meeting->arrivals == crew->size;
    if (meeting->state == MEETING_GATHERING && is_captured)
        meeting->state = MEETING_DISPERSED;
    ncclResult_t result = ncclSuccess;
    if (meeting->state == MEETING_GATHERING && !is_last) {
        result = sleep_as_guests(crew, meeting, seats, count);
    } else {
        compare(crew, meeting);
        if (meeting->state == MEETING_GATHERING)
            launch_for_all(crew, meeting, seats, count);
    }
    pthread_cond_broadcast(&crew->changed);
    *is_launched = meeting->state == MEETING_LAUNCHED;
    result = result != ncclSuccess ? result : meeting->result;
    for (int i = 0; i < count; i++)
        proxy_set_error(seats[i]->gpu->proxy, result);
    return result;
}

static struct meeting **place_of(struct crew *crew, uint64_t number) {
    struct meeting **place = &crew->meetings;
    while (*place && (*place)->number != number)
        place = &(*place)->next;
    return place;
}

static bool is_unanimous(struct seat *const *seats, int count) {
    for (int i = 1; i < count; i++)
        if (signature_compare(&seats[0]->call, &seats[i]->call))
            return false;
    return count == seats[0]->gpu->crew->size;
}

ncclResult_t meeting_attend(struct seat *const *seats, int count) {
    if (is_unanimous(seats, count))
        return meeting_launch(seats, count, enqueue_collective);
    struct crew *crew = seats[0]->gpu->crew;
    uint64_t number = seats[0]->call.number;
    bool is_launched = false;
    pthread_mutex_lock(&crew->lock);
    struct meeting **place = place_of(crew, number);
    if (!*place && (*place = calloc(1, sizeof **place)))
        (*place)->number = number;
    struct meeting *meeting = *place;
    ncclResult_t result =
        meeting ? take_part(crew, meeting, seats, count, &is_launched) : OUT_OF_MEMORY();
    if (meeting && meeting->arrivals == crew->size && meeting->sleepers == 0) {
        *place_of(crew, number) = meeting->next;
        free(meeting);
    }
    pthread_mutex_unlock(&crew->lock);
    return result != ncclSuccess || is_launched ? result
                                                : meeting_launch(seats, count, enqueue_collective);
}
