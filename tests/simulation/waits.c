#include "waits.h"

#include "meetings.h"

bool sim_has_evidence(const struct sim_rank *rank) {
    return !sim_left_by(rank, SIM_VANISH);
}

static bool waits_at(const struct sim_job *job, const struct sim_meeting *meeting, int seat) {
    const struct sim_step *call = meeting->calls[seat];
    if (!call || call->released)
        return false;
    return call->progress == SIM_RUNNING || sim_is_connecting(job, meeting);
}

static bool is_absent(const struct sim_job *job, const struct sim_meeting *meeting, int seat) {
    return sim_is_connecting(job, meeting) ? !meeting->calls[seat]
                                           : !sim_takes_part(job, meeting, seat);
}

static int seat_in(const struct sim_job *job, const struct sim_meeting *meeting,
                   const struct sim_rank *rank) {
    for (int seat = 0; seat < meeting->size; seat++)
        if (sim_seated(job, meeting, seat) == rank)
            return seat;
    return -1;
}

bool sim_is_hung(const struct sim_job *job) {
    HG_EACH(rank, job->ranks) {
        HG_EACH(step, rank->steps) {
            if (step->meeting && step->progress != SIM_DONE && !rank->process->departure)
                return true;
        }
    }
    return false;
}

static const struct sim_step *live_waiter(const struct sim_job *job,
                                          const struct sim_meeting *meeting) {
    for (int seat = 0; seat < meeting->size; seat++)
        if (waits_at(job, meeting, seat) && !meeting->calls[seat]->rank->process->departure)
            return meeting->calls[seat];
    return NULL;
}

static bool holds_up(const struct sim_job *job, const struct sim_step *call, int seat) {
    return is_absent(job, call->meeting, seat) || !sim_calls_fit(call, call->meeting->calls[seat]);
}

struct sim_demand sim_demand_for(const struct sim_job *job, const struct sim_rank *rank) {
    struct sim_demand demand = {0};
    HG_EACH(each, job->meetings) {
        const struct sim_meeting *meeting = *each;
        const struct sim_step *waiter = meeting->passed ? NULL : live_waiter(job, meeting);
        int own = waiter ? seat_in(job, meeting, rank) : -1;
        if (own < 0 || !is_absent(job, meeting, own))
            continue;
        demand.in_transfer |= hg_moves_data(meeting->kind);
        demand.in_setup |= hg_is_setup(meeting->kind) || sim_is_connecting(job, meeting);
        demand.in_teardown |= hg_is_teardown(meeting->kind);
        for (int seat = 0; seat < meeting->size; seat++)
            demand.shared |= seat != own && sim_has_evidence(sim_seated(job, meeting, seat)) &&
                             holds_up(job, waiter, seat);
    }
    return demand;
}

bool sim_is_held_up(const struct sim_job *job, const struct sim_rank *rank) {
    HG_EACH(call, rank->steps) {
        const struct sim_meeting *meeting = call->meeting;
        if (!meeting || !hg_moves_data(call->kind) || !waits_at(job, meeting, sim_seat_of(call)))
            continue;
        for (int seat = 0; seat < meeting->size; seat++) {
            if (sim_is_cut_after(job, meeting, seat))
                return true;
            if (sim_seated(job, meeting, seat) != rank && holds_up(job, call, seat))
                return true;
        }
    }
    return false;
}

typedef bool seat_test(const struct sim_job *job, const struct sim_meeting *meeting, int seat);

// Marks the `to` seats of every meeting in which `start` or a marked rank has a `from` seat.
static bool *reach(const struct sim_job *job, const struct sim_rank *start, seat_test *from,
                   seat_test *to) {
    bool *marked = NEW(bool, job->ranks.count);
    for (bool grew = true; grew;) {
        grew = false;
        HG_EACH(each, job->meetings) {
            const struct sim_meeting *meeting = *each;
            bool entered = false;
            for (int seat = 0; !meeting->passed && seat < meeting->size; seat++) {
                const struct sim_rank *rank = sim_seated(job, meeting, seat);
                entered |= (rank == start || marked[rank->number]) && from(job, meeting, seat);
            }
            for (int seat = 0; entered && seat < meeting->size; seat++) {
                int number = sim_seated(job, meeting, seat)->number;
                if (!marked[number] && to(job, meeting, seat))
                    grew = marked[number] = true;
            }
        }
    }
    return marked;
}

void sim_add_cycle(const struct sim_job *job, const struct sim_rank *rank, hg_ranks *cycle) {
    bool *awaited = reach(job, rank, waits_at, is_absent),
         *waiting = reach(job, rank, is_absent, waits_at);
    HG_EACH(other, job->ranks) {
        if (awaited[other->number] && waiting[other->number])
            *ADD(*cycle) = other->number;
    }
    free(awaited);
    free(waiting);
}
