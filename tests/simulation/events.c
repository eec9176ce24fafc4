#include "events.h"

static bool is_before(const struct sim_event *one, const struct sim_event *other) {
    return one->time_us != other->time_us ? one->time_us < other->time_us
                                          : one->order < other->order;
}

void sim_schedule(struct sim_job *job, uint64_t delay_us, struct sim_event event) {
    event.time_us = job->now_us + delay_us;
    event.order = job->events_made++;
    ADD(job->events);
    struct sim_event *heap = job->events.items;
    size_t at = job->events.count - 1;
    for (; at && is_before(&event, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = event;
}

bool sim_next_event(struct sim_job *job, struct sim_event *event) {
    if (!job->events.count)
        return false;
    struct sim_event *heap = job->events.items;
    size_t count = --job->events.count, at = 0;
    *event = heap[0];
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &heap[count]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    job->now_us = event->time_us;
    return true;
}
