#include "engine.h"

#include "endings.h"
#include "events.h"
#include "operations.h"
#include "recorder.h"

static bool is_done(const struct sim_step *step) {
    return !step || step->progress == SIM_DONE;
}

static void set_progress(struct sim_step *launch, enum sim_progress progress) {
    for (int i = 0; i < launch->calls; i++)
        launch[i].progress = progress;
}

static void run_stream(struct sim_job *job, struct sim_step *head) {
    if (head->progress == SIM_QUEUED) {
        set_progress(head, SIM_REACHED);
        sim_record_state(job, head, HG_STARTED);
    }
    if (head->progress != SIM_REACHED || !is_done(head->after))
        return;
    head->progress = SIM_RUNNING;
    if (head->action == SIM_CALL)
        for (int i = 0; i < head->calls; i++)
            sim_arrive(job, &head[i]);
    else if (head->duration_us != SIM_FOREVER)
        sim_schedule(job, head->duration_us, (struct sim_event){SIM_FINISH, head->rank, head});
}

static void run_gpu(struct sim_job *job, struct sim_rank *rank) {
    for (int stream = 0; stream < SIM_STREAMS && sim_gpu_works(job, rank); stream++)
        if (rank->streams[stream].head)
            run_stream(job, rank->streams[stream].head);
}

static void enqueue(struct sim_step *step, struct sim_step *after) {
    __typeof__(&step->rank->streams[0]) stream = &step->rank->streams[step->stream];
    set_progress(step, SIM_QUEUED);
    step->after = after;
    *(stream->head ? &stream->tail->next_on_stream : &stream->head) = step;
    stream->tail = step;
}

static void keep_host_busy(struct sim_job *job, struct sim_rank *rank, uint64_t duration_us) {
    rank->busy_until_us = job->now_us + duration_us;
    sim_schedule(job, duration_us, (struct sim_event){SIM_WAKE, rank});
}

static void begin_calls(struct sim_job *job, struct sim_step *launch) {
    while (launch[launch->calls - 1].grouped)
        launch->calls++;
    launch->unfinished = launch->calls;
    set_progress(launch, SIM_CALLED);
    for (struct sim_step *call = launch; call < launch + launch->calls; call++) {
        uint64_t tree_from = call->rank->tree_from_bytes;
        bool tree = tree_from && call->kind == HG_ALL_REDUCE && sim_bytes(call) >= tree_from;
        if (hg_is_collective(call->kind))
            call->algorithm = tree ? HG_ALGO_TREE : HG_ALGO_RING;
        call->launch = launch;
        sim_match_call(job, call);
        sim_record_call(job, call);
    }
    keep_host_busy(job, launch->rank, sim_between(&job->random, 8, 20) * launch->calls);
}

static void interrupt(struct sim_job *job) {
    HG_EACH(process, job->processes)
        sim_schedule(job, sim_between(&job->random, 0, 150 * HG_MS),
                     (struct sim_event){SIM_INTERRUPTION, process->ranks.items});
}

static void begin_pause(struct sim_job *job, const struct sim_step *step) {
    keep_host_busy(job, step->rank, step->duration_us);
    step->rank->process->works_until_us = step->rank->busy_until_us;
    HG_EACH(process, job->processes) {
        sim_schedule(job, SIM_TIMEOUT_US + sim_between(&job->random, HG_SECOND, 2 * HG_SECOND),
                     (struct sim_event){SIM_ALARM, process->ranks.items});
        sim_schedule(job, step->duration_us + sim_between(&job->random, HG_MS, 100 * HG_MS),
                     (struct sim_event){SIM_RECOVERY, process->ranks.items});
    }
}

static void begin(struct sim_job *job, struct sim_step *step) {
    struct sim_rank *rank = step->rank;
    step->progress = SIM_CALLED;
    step->calls = step->unfinished = 1;
    step->launch = step;
    switch (step->action) {
    case SIM_CALL: begin_calls(job, step); break;
    case SIM_WORK: keep_host_busy(job, rank, step->duration_us); break;
    case SIM_PAUSE: begin_pause(job, step); break;
    case SIM_KERNEL: enqueue(step, NULL); break;
    case SIM_WAIT_STREAM: enqueue(step, rank->streams[step->peer].tail); break;
    case SIM_DIE:
    case SIM_FREEZE:
    case SIM_EXIT:
    case SIM_DIE_UNSEEN: sim_end_process(job, rank->process, step); break;
    case SIM_LOSE_NODE:
        sim_schedule(job, step->duration_us,
                     (struct sim_event){SIM_NODE_LOSS, sim_rank_at(job, step->peer)});
        break;
    case SIM_CUT_LINK: *ADD(job->cuts) = (struct sim_link){rank->number, step->peer}; break;
    case SIM_INTERRUPT: interrupt(job); break;
    case SIM_SYNC:
    case SIM_STALL: break;
    }
}

static bool transfer_returns(struct sim_job *job, struct sim_step *launch) {
    if (launch->progress == SIM_CALLED) {
        for (int i = 0; i < launch->calls; i++)
            if (launch[i].never_returns || sim_is_connecting(job, launch[i].operation))
                return false;
        // NCCL runs one communicator's launches in order, whatever their streams.
        struct sim_member *member = sim_member_of(launch->comm, launch->rank);
        enqueue(launch, member->last_launch);
        member->last_launch = launch;
        sim_record_state(job, launch, HG_ENQUEUED);
        if (job->network)
            job->network->launch(job, launch);
    }
    return !job->setup.blocking || is_done(launch);
}

static bool lifecycle_call_returns(struct sim_job *job, struct sim_step *call) {
    if (call->progress == SIM_CALLED && !call->never_returns &&
        is_done(sim_member_of(call->comm, call->rank)->last_launch))
        sim_arrive(job, call);
    return is_done(call);
}

static bool is_drained(const struct sim_rank *rank, int awaited) {
    for (int stream = 0; stream < SIM_STREAMS; stream++)
        if ((awaited == SIM_ALL_STREAMS || awaited == stream) && rank->streams[stream].head)
            return false;
    return true;
}

static bool returns(struct sim_job *job, struct sim_step *step) {
    if (step->action == SIM_CALL && step->error) {
        sim_fail_call(job, step, step->error, job->now_us);
        return true;
    }
    if (step->action == SIM_CALL)
        return hg_moves_data(step->kind) ? transfer_returns(job, step)
                                         : lifecycle_call_returns(job, step);
    return step->action == SIM_SYNC ? is_drained(step->rank, step->stream)
                                    : step->action != SIM_STALL;
}

static void run_host(struct sim_job *job, struct sim_rank *rank) {
    while (!rank->process->end && rank->at < rank->steps.count &&
           job->now_us >= rank->busy_until_us) {
        struct sim_step *step = &rank->steps.items[rank->at];
        if (step->progress == SIM_UNREACHED)
            begin(job, step);
        else if (returns(job, step))
            rank->at += step->calls;
        else
            return;
    }
}

static void finish(struct sim_job *job, struct sim_step *step) {
    struct sim_step *launch = step->launch;
    if (!sim_gpu_works(job, step->rank) || --launch->unfinished)
        return;
    set_progress(launch, SIM_DONE);
    sim_record_state(job, launch, HG_COMPLETED);
    if (launch->action != SIM_CALL || hg_moves_data(launch->kind))
        step->rank->streams[launch->stream].head = launch->next_on_stream;
}

void sim_run(struct sim_job *job) {
    HG_EACH(process, job->processes)
        sim_record_start(job, process);
    HG_EACH(rank, job->ranks)
        keep_host_busy(job, rank, sim_between(&job->random, HG_SECOND, 2 * HG_SECOND));
    for (struct sim_event event; sim_next_event(job, &event);) {
        switch (event.what) {
        case SIM_WAKE: break;
        case SIM_FINISH: finish(job, event.step); break;
        case SIM_INTERRUPTION: sim_interrupt(job, event.rank->process); break;
        case SIM_ALARM: sim_dump_pause(job, event.rank->process, HG_ON_WATCHDOG); break;
        case SIM_RECOVERY: sim_dump_pause(job, event.rank->process, HG_ON_RECOVERY); break;
        case SIM_NODE_LOSS: sim_lose_node(job, event.rank->process->host); break;
        }
        run_host(job, event.rank);
        run_gpu(job, event.rank);
    }
    sim_end(job);
}
