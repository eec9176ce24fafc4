#include "recorder.h"

#include "proxy.h"
#include "signature.h"

#include <stdio.h>

#define EPOCH_US (UINT64_C(1760000000) * HG_SECOND)
#define MAX_PAUSE_US (1800 * HG_SECOND)

uint64_t sim_clock(const struct sim_job *job, const struct sim_process *process, uint64_t time_us) {
    uint64_t skew_us =
        hg_mix(hg_mix(2, job->setup.seed), process->host) % (job->setup.clock_skew_us + 1);
    return EPOCH_US + skew_us + time_us;
}

uint32_t sim_thread_id(const struct sim_rank *rank) {
    return 4000 + 20 * rank->number;
}

void sim_record_start(struct sim_job *job, struct sim_process *process) {
    const struct sim_setup *setup = &job->setup;
    const struct sim_rank *rank = process->ranks.items;
    struct hg_ring_shape shape = {.ops = setup->history,
                                  .proxy_ops = HG_MAX(setup->proxy_ops, 96),
                                  .comms = 8,
                                  .counters = 128,
                                  .sites = 48,
                                  .inspection_bytes = 2048};
    struct hg_error error;
    hg_must(hg_ring_create(&process->ring, NULL, &shape, &error) ? process : NULL);

    struct hg_ring_header *header = process->ring.header;
    uint64_t now_us = sim_clock(job, process, sim_between(&job->random, 0, HG_SECOND));
    bool has_launcher = setup->ranks_per_process == 1;
    header->process = (struct hg_process){.started_us = now_us,
                                          .progress_us = now_us,
                                          .timeout_us = SIM_TIMEOUT_US,
                                          .max_pause_us = setup->follows_work ? MAX_PAUSE_US : 0,
                                          .pid = (int32_t)sim_thread_id(rank),
                                          .rank = has_launcher ? rank->number : -1,
                                          .world_size = has_launcher ? setup->ranks : -1,
                                          .exit_status = -1,
                                          .library_version = setup->library_version,
                                          .name = "python",
                                          .launch = "7001/29500",
                                          .library = "/usr/lib/libnccl.so.2"};
    struct hg_process *record = &header->process;
    snprintf(record->host, sizeof record->host, "node%02d", process->host);
    snprintf(record->clock, sizeof record->clock, "boot-%d", process->host);
    HG_SET_TEXT(record->architecture, setup->architecture);
    HG_SET_TEXT(record->cpu, rank->cpu ? rank->cpu : "Intel Xeon");
    snprintf(header->environment, sizeof header->environment, "%sLOCAL_RANK=%d\n",
             rank->environment ? rank->environment : "", rank->number % setup->ranks_per_host);
}

static uint32_t site_of(struct hg_ring *ring, int line) {
    uint32_t number = line ? hg_find_site(ring, line) : 0;
    if (number || !line)
        return number;
    return hg_record_site(ring, line,
                          &(struct hg_site){.line = line, .file = "train.py", .function = "step"});
}

static void add_comm(const struct sim_step *call, uint64_t now_us) {
    const struct sim_comm *comm = call->comm;
    const struct sim_rank *rank = call->rank;
    const struct hg_comm *parent =
        call->kind == HG_SPLIT ? sim_member_of(comm->parent, rank)->record : NULL;
    struct hg_comm model = {.id = comm->id,
                            .origin = call->kind,
                            .parent = parent ? parent->number : 0,
                            .size = parent ? -1 : comm->size,
                            .rank = parent ? -1 : comm->comm_rank_of[rank->number],
                            .device = parent ? parent->device : -1,
                            .created_us = now_us,
                            .creator = sim_thread_id(rank),
                            .last_thread = sim_thread_id(rank)};
    sim_member_of(comm, rank)->record = hg_must(hg_record_comm(&rank->process->ring, &model));
}

static void begin_closing(struct hg_comm *comm, uint64_t now_us) {
    comm->closed_us = comm->closed_us ? comm->closed_us : now_us;
    comm->phase = HG_MAX(comm->phase, HG_CLOSING);
}

void sim_record_call(struct sim_job *job, struct sim_step *call) {
    struct sim_rank *rank = call->rank;
    struct hg_ring *ring = &rank->process->ring;
    uint64_t now_us = sim_clock(job, rank->process, job->now_us);
    bool moves_data = hg_moves_data(call->kind), on_gpu = moves_data && !job->setup.blocking;
    rank->process->changed_us = job->now_us;
    if (hg_is_setup(call->kind))
        add_comm(call, now_us);
    struct hg_comm *comm = sim_member_of(call->operation->comm, rank)->record;
    if (hg_is_teardown(call->kind))
        begin_closing(comm, now_us);
    struct hg_op op = {
        .kind = call->kind,
        .type = call->type,
        .reduction = call->reduction,
        .count = call->count,
        .peer = hg_is_p2p(call->kind) || hg_has_root(call->kind) ? call->peer : -1,
        .stream = on_gpu ? 0x5500000 + 0x100 * call->stream + 0x10000 * comm->device : 0,
        .group =
            call == call->launch ? 0 : ring->header->process.operations + 1 - (call - call->launch),
        .graph = call->graph,
        .thread = sim_thread_id(rank),
        .site = site_of(ring, call->line),
        .called_us = now_us};
    call->ref = hg_record_op(ring, comm, &op);
    if (moves_data && !on_gpu)
        hg_record_state(ring, call->ref, HG_STARTED, now_us);
}

static void make_ready(const struct sim_job *job, const struct sim_step *call, uint64_t now_us) {
    struct hg_comm *comm = sim_member_of(call->comm, call->rank)->record;
    struct hg_process *process = &call->rank->process->ring.header->process;
    comm->size = call->comm->size;
    comm->rank = call->comm->comm_rank_of[call->rank->number];
    comm->device = job->setup.blocking ? -1 : call->rank->number % job->setup.ranks_per_host;
    comm->library_hash = hg_mix(3, comm->id);
    comm->graphs = call->comm->graphs;
    comm->ready_us = now_us;
    comm->phase = HG_READY;
    process->plugin_version = 5;
    process->records_proxy = !job->setup.no_proxy_records;
}

static void record_completion(struct sim_job *job, const struct sim_step *call, uint64_t now_us) {
    struct hg_comm *comm = sim_member_of(call->comm, call->rank)->record;
    if (hg_moves_data(call->kind))
        sim_record_finished_transfers(job, call);
    else if (hg_is_setup(call->kind))
        make_ready(job, call, now_us);
    else
        comm->phase = call->kind == HG_FINALIZE  ? HG_FINALIZED
                      : call->kind == HG_DESTROY ? HG_DESTROYED
                                                 : HG_COMM_ABORTED;
}

// The plugin learns the plan as the library launches it.
static void record_plan(struct hg_ring *ring, const struct sim_step *call) {
    struct hg_op_slot *slot = hg_find_op(ring, call->ref);
    if (!slot)
        return;
    slot->op.channels = SIM_CHANNELS;
    slot->op.algorithm = call->algorithm;
    if (hg_is_collective(call->kind))
        slot->op.protocol = sim_bytes(call) < 65536 ? HG_PROTO_LL : HG_PROTO_SIMPLE;
}

void sim_record_state(struct sim_job *job, struct sim_step *launch, enum hg_state state) {
    struct sim_process *process = launch->rank->process;
    if (launch->action != SIM_CALL || process->end)
        return;
    uint64_t now_us = sim_clock(job, process, job->now_us);
    process->changed_us = job->now_us;
    for (const struct sim_step *call = launch; call < launch + launch->calls; call++) {
        if (state == HG_ENQUEUED)
            record_plan(&process->ring, call);
        hg_record_state(&process->ring, call->ref, state, now_us);
        if (state == HG_COMPLETED)
            record_completion(job, call, now_us);
    }
}

void sim_record_failure(struct sim_job *job, const struct sim_step *launch, enum hg_result error,
                        uint64_t time_us) {
    struct sim_process *process = launch->rank->process;
    uint64_t now_us = sim_clock(job, process, time_us);
    for (const struct sim_step *call = launch; call < launch + launch->calls; call++)
        hg_record_outcome(&process->ring, call->ref, HG_FAILED, error, now_us);
    struct hg_comm *comm = sim_member_of(launch->operation->comm, launch->rank)->record;
    comm->error = error;
    comm->error_us = now_us;
    comm->own_errno = launch->error ? launch->own_errno : 0;
    if (hg_is_setup(launch->kind)) {
        struct hg_comm *child = sim_member_of(launch->comm, launch->rank)->record;
        child->phase = HG_INIT_FAILED;
        child->closed_us = now_us;
    }
}

void sim_record_abort(struct sim_job *job, struct sim_rank *rank, struct hg_comm *comm,
                      uint64_t time_us) {
    struct hg_ring *ring = &rank->process->ring;
    uint64_t now_us = sim_clock(job, rank->process, time_us);
    hg_record_comm_outcome(ring, comm, HG_ABORTED, HG_SUCCESS, now_us);
    begin_closing(comm, now_us);
    struct hg_op op = {
        .kind = HG_ABORT, .peer = -1, .thread = sim_thread_id(rank) + 1, .called_us = now_us};
    hg_record_state(ring, hg_record_op(ring, comm, &op), HG_COMPLETED, now_us + HG_MS);
    hg_record_proxy_abandon(ring, comm->number);
    comm->phase = HG_COMM_ABORTED;
}
