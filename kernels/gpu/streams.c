#include "gpu/streams.h"

#include "support/error.h"

ncclResult_t streams_find_capture(void *stream, uint64_t *capture) {
    int status = 0;
    RETURN_IF_FAILED(CUDA(cuStreamGetCaptureInfo_v2, stream, &status, capture, NULL, NULL, NULL));
    if (status != DRIVER_CAPTURE_ACTIVE)
        *capture = 0;
    return ncclSuccess;
}

ncclResult_t streams_hand_over(const struct seat *guest) {
    return CUDA(cuEventRecordWithFlags, guest->gpu->handoff, guest->stream, 0);
}

ncclResult_t streams_take_back(const struct seat *guest) {
    return CUDA(cuStreamWaitEvent, guest->stream, guest->gpu->handoff, 0);
}

static bool has_stream_of_its_own(struct seat *const *seats, int index) {
    for (int earlier = 0; earlier < index; earlier++)
        if (!seats[earlier]->is_guest && seats[earlier]->stream == seats[index]->stream)
            return false;
    return index > 0 && !seats[index]->is_guest;
}

// Within a capture, that is an edge of the graph. Otherwise the graph needs a node that waits, for
// what was launched before each replay.
static ncclResult_t follow_latest(const struct gpu *gpu, const struct seat *lead) {
    if (lead->capture && lead->capture == gpu->capture)
        return CUDA(cuStreamWaitEvent, lead->stream, gpu->latest_in_capture, 0);
    return CUDA(cuStreamWaitEvent, lead->stream, gpu->latest,
                lead->capture ? DRIVER_EVENT_EXTERNAL : 0);
}

static ncclResult_t become_latest(struct gpu *gpu, const struct seat *lead) {
    RETURN_IF_FAILED(CUDA(cuEventRecordWithFlags, gpu->latest, lead->stream,
                          lead->capture ? DRIVER_EVENT_EXTERNAL : 0));
    if (!lead->capture)
        return ncclSuccess;
    gpu->capture = lead->capture;
    return CUDA(cuEventRecordWithFlags, gpu->latest_in_capture, lead->stream, 0);
}

static bool is_ordered(const struct seat *seat, enum order order) {
    return order == ORDER_ALL || (order == ORDER_RANK_0 && seat->gpu->rank == 0);
}

ncclResult_t streams_join(struct seat *const *seats, int count, enum order order) {
    for (int i = 0; i < count; i++) {
        bool is_apart = has_stream_of_its_own(seats, i);
        if (is_apart)
            RETURN_IF_FAILED(streams_hand_over(seats[i]));
        if (is_apart || seats[i]->is_guest)
            RETURN_IF_FAILED(CUDA(cuStreamWaitEvent, seats[0]->stream, seats[i]->gpu->handoff, 0));
        if (is_ordered(seats[i], order))
            RETURN_IF_FAILED(follow_latest(seats[i]->gpu, seats[0]));
    }
    return ncclSuccess;
}

ncclResult_t streams_part(struct seat *const *seats, int count, enum order order) {
    const struct seat *lead = seats[0];
    for (int i = 0; i < count; i++) {
        seats[i]->gpu->is_in_graph |= lead->capture != 0;
        if (is_ordered(seats[i], order))
            RETURN_IF_FAILED(become_latest(seats[i]->gpu, lead));
    }
    bool is_recorded = false;
    for (int i = 1; i < count; i++) {
        if (seats[i]->is_guest)
            RETURN_IF_FAILED(CUDA(cuEventRecordWithFlags, seats[i]->gpu->handoff, lead->stream, 0));
        if (!has_stream_of_its_own(seats, i))
            continue;
        if (!is_recorded)
            RETURN_IF_FAILED(streams_hand_over(lead));
        is_recorded = true;
        RETURN_IF_FAILED(CUDA(cuStreamWaitEvent, seats[i]->stream, lead->gpu->handoff, 0));
    }
    return ncclSuccess;
}
