#include "process.h"

#include "signature.h"
#include "stacks.h"
#include "support/containers.h"

#include <signal.h>
#include <stdio.h>

enum {
    CALLS_AHEAD = 3, // that a host enqueues behind one that is stuck
    RING_CHANNELS = 8,
    PEER_CHANNELS = 2,
    PROXY_HISTORY = 4096,
    TRANSFER_STEPS = 64,
    STEPS_THROUGH = 4, // before a link died
    BUFFERED_STEPS = 8,
};

#define FIRST_LAUNCH_US (1750000000 * HG_SECOND)
#define ATTEMPT_US (3600 * HG_SECOND)
#define INIT_US (20 * HG_SECOND)
#define CALL_US (10 * HG_MS)
#define TIMEOUT_US (30 * HG_SECOND)

struct recording {
    const struct job *job;
    const struct mesh *mesh;
    int rank;
    struct hg_snapshot *snapshot;
    struct hg_detail *detail;
    uint64_t launch_us; // by its node's clock
    uint64_t noise;
    uint64_t site_hashes[CALLS];
    int steps;
};

static uint64_t noise_below(struct recording *r, uint64_t limit) {
    return (r->noise = hg_mix(r->noise, 1)) % limit;
}

static int launch_number(const struct job *job) {
    return job->same_ids ? 0 : job->attempt;
}

static int slurm_job(const struct job *job) {
    return 81234 + HG_MIN(job->attempt, 0);
}

static void describe_process(struct recording *r) {
    struct hg_process *process = &r->snapshot->process;
    int node = r->rank / RANKS_PER_NODE;
    *process = (struct hg_process){.started_us = r->launch_us + noise_below(r, HG_SECOND),
                                   .timeout_us = TIMEOUT_US,
                                   .pid = pid_of(r->rank % RANKS_PER_NODE),
                                   .rank = r->rank,
                                   .world_size = r->mesh->sizes[WORLD],
                                   .exit_status = -1,
                                   .oom_kills = -1,
                                   .library_version = 22809,
                                   .plugin_version = 5,
                                   .records_proxy = true,
                                   .name = "python3",
                                   .library = PACKAGES "nvidia/nccl/lib/libnccl.so.2",
                                   .architecture = "x86_64",
                                   .cpu = "Intel(R) Xeon(R) Platinum 8480C"};
    snprintf(process->host, sizeof process->host, "gpu%05d", node);
    snprintf(process->clock, sizeof process->clock, "%016llx-4a3e-964e-762b8909",
             (unsigned long long)hg_mix(0, (uint64_t)node));
    snprintf(process->launch, sizeof process->launch, "slurm %d.%d", slurm_job(r->job),
             HG_MAX(launch_number(r->job), 0));
    r->snapshot->environment = hg_format(
        "NCCL_BUFFSIZE=%d\nNCCL_IB_HCA=mlx5\nNCCL_SOCKET_IFNAME=eth0\nNCCL_DEBUG=WARN\n"
        "SLURM_JOB_ID=%d\n"
        "NCCL_PROFILER_PLUGIN=/usr/local/lib/libhangar.so\nLOCAL_RANK=%d\nLOCAL_WORLD_SIZE=%d\n",
        (4 << 20) + r->job->all_differ * r->rank, slurm_job(r->job), r->rank % RANKS_PER_NODE,
        RANKS_PER_NODE);
}

static void add_sites(struct recording *r) {
    for (uint32_t i = 0; i < CALLS; i++) {
        struct hg_site *site = ADD(r->detail->sites);
        *site = (struct hg_site){.number = i + 1,
                                 .line = 100 + 20 * i + r->job->all_differ * (uint32_t)r->rank,
                                 .file = "/job/parallel/collectives.py"};
        HG_SET_TEXT(site->function, step_calls[i].function);
        r->site_hashes[i] = hg_site_hash(site);
        if (!hg_is_p2p(step_calls[i].kind) && step_calls[i].kind != HG_ALL_TO_ALL &&
            makes_call(r->mesh, r->rank, (int)i))
            *ADD(r->detail->tallies) =
                (struct hg_tally){0, step_calls[i].axis + 1, i + 1, step_calls[i].kind};
    }
}

static struct hg_op *add_op(struct recording *r, struct hg_op model, uint64_t time_us) {
    struct hg_process *process = &r->snapshot->process;
    struct hg_op *op = ADD(r->detail->history);
    *op = model;
    op->id = ++process->operations;
    op->group = model.group ? model.group : op->id;
    op->thread = (uint32_t)process->pid;
    op->called_us = time_us + noise_below(r, 300);
    op->enqueued_us = op->state >= HG_ENQUEUED ? op->called_us + 20 + noise_below(r, 30) : 0;
    op->started_us = op->state >= HG_STARTED ? op->enqueued_us + noise_below(r, 500) : 0;
    op->ended_us = op->state == HG_COMPLETED ? op->started_us + 2000 + noise_below(r, 500) : 0;
    process->progress_us = HG_MAX(process->progress_us, HG_MAX(op->called_us, op->ended_us));
    if (op->ended_us && hg_moves_data(op->kind)) {
        process->last_completed = op->id;
        process->completed_us = op->ended_us;
    }
    return op;
}

static void add_comm(struct recording *r, enum axis axis, bool forms) {
    uint64_t id = hg_mix(hg_mix(hg_mix(0, axis), (uint64_t)launch_number(r->job)),
                         (uint64_t)member_at(r->mesh, axis, r->rank, 0)),
             created_us = r->launch_us + (1 + axis) * INIT_US / (AXES + 1);
    struct hg_comm *comm = ADD(r->snapshot->comms);
    *comm = (struct hg_comm){.number = axis + 1,
                             .parent = axis != WORLD,
                             .id = id,
                             .library_hash = forms ? hg_mix(id, 0) : 0,
                             .splits = axis == WORLD && forms ? AXES - 1 : 0,
                             .created_us = created_us,
                             .ready_us = forms ? created_us + 2500 + noise_below(r, 500) : 0,
                             .size = r->mesh->sizes[axis],
                             .rank = place_in(r->mesh, axis, r->rank),
                             .device = r->rank % RANKS_PER_NODE,
                             .creator = (uint32_t)r->snapshot->process.pid,
                             .last_thread = (uint32_t)r->snapshot->process.pid,
                             .origin = axis == WORLD ? HG_INIT : HG_SPLIT,
                             .phase = forms ? HG_READY : HG_INITIALIZING,
                             .checkpoints.stride = 1};
    add_op(r,
           (struct hg_op){.comm = 1,
                          .seq = axis,
                          .kind = comm->origin,
                          .peer = -1,
                          .state = forms ? HG_COMPLETED : HG_CALLED},
           created_us);
}

static void add_peers(struct recording *r) {
    const struct mesh *mesh = r->mesh;
    for (int peer = 0; mesh->has_all_to_all && peer < mesh->sizes[DATA]; peer++)
        *ADD(r->snapshot->peers) = (struct hg_peer){.comm = DATA + 1, .peer = peer};
    int stage = place_in(mesh, PIPELINE, r->rank), last = mesh->sizes[PIPELINE] - 1;
    for (int peer = HG_MAX(stage - 1, 0); peer <= HG_MIN(stage + 1, last); peer++)
        if (peer != stage)
            *ADD(r->snapshot->peers) = (struct hg_peer){.comm = PIPELINE + 1, .peer = peer};
    if (mesh->fault == CYCLE && is_faulty(mesh, r->rank) && last > stage + 1)
        *ADD(r->snapshot->peers) = (struct hg_peer){.comm = PIPELINE + 1, .peer = last};
}

static void add_transfer(struct recording *r, const struct hg_op *op, int peer, bool is_send,
                         int channel) {
    const struct mesh *mesh = r->mesh;
    bool finished = op->state == HG_COMPLETED;
    bool on_faulty_axis = step_calls[mesh->faulty_call].axis + 1 == op->comm;
    uint32_t through = finished                                ? TRANSFER_STEPS
                       : mesh->fault == LINK && on_faulty_axis ? STEPS_THROUGH
                                                               : 0;
    bool is_cut = !finished && is_send && through && is_faulty(mesh, r->rank);
    uint32_t sent = through + 2 * is_cut;
    struct hg_proxy_op *proxy = finished ? ADD(r->detail->proxy_history) : ADD(r->snapshot->proxy);
    *proxy = (struct hg_proxy_op){.id = r->detail->proxy_history.count + r->snapshot->proxy.count,
                                  .op = op->id,
                                  .steps_at = {TRANSFER_STEPS,
                                               HG_MIN(through + BUFFERED_STEPS, TRANSFER_STEPS),
                                               sent, sent, through},
                                  .chunk_bytes = 512 << 10,
                                  .comm = op->comm,
                                  .pid = r->snapshot->process.pid,
                                  .peer = peer,
                                  .channel = channel,
                                  .is_send = is_send,
                                  .in_progress = true,
                                  .finished = finished};
    for (int stage = 0; stage < HG_STAGES; stage++)
        if (proxy->steps_at[stage])
            proxy->stage_us[stage] = op->started_us + 100 * (uint64_t)stage + noise_below(r, 100);
}

// A tensor group has NVLink, and so no transfers.
static void add_transfers(struct recording *r, const struct hg_op *op) {
    const struct hg_comm *comm = hg_snapshot_comm(r->snapshot, op->comm);
    if (op->state < HG_STARTED || !hg_moves_data(op->kind) || op->comm == TENSOR + 1)
        return;
    for (int channel = 0; channel < op->channels; channel++) {
        if (hg_is_collective(op->kind)) {
            add_transfer(r, op, (comm->rank + comm->size - 1) % comm->size, false, channel);
            add_transfer(r, op, (comm->rank + 1) % comm->size, true, channel);
        } else if (op->peer != comm->rank) {
            add_transfer(r, op, op->peer, op->kind == HG_SEND, channel);
        }
    }
}

static void issue(struct recording *r, struct hg_op model, uint64_t time_us) {
    struct hg_op_sequence *sequence =
        hg_snapshot_sequence(r->snapshot, model.comm, model.kind, model.peer);
    model.seq = ++sequence->issued;
    model.prior = sequence->hash;
    model.channels = PEER_CHANNELS;
    sequence->hash = hg_roll(sequence->hash, hg_signature(&model));
    if (hg_is_collective(model.kind)) {
        struct hg_comm *comm = hg_snapshot_comm(r->snapshot, model.comm);
        comm->site_hash = hg_roll(comm->site_hash, r->site_hashes[model.site - 1]);
        hg_keep_checkpoint(comm, model.seq, sequence->hash);
        HG_EACH(tally, r->detail->tallies)
            tally->calls += tally->site == model.site;
        model.algorithm = HG_ALGO_RING;
        model.protocol = HG_PROTO_SIMPLE;
        model.channels = RING_CHANNELS;
    }
    add_op(r, model, time_us);
}

static bool slips_in(const struct recording *r, int step, int index) {
    const struct mesh *mesh = r->mesh;
    int slip = mesh->fault == MISMATCH  ? r->steps - r->steps / 4
               : mesh->fault == ANCIENT ? r->steps / 8
                                        : -1;
    return step == slip && index == mesh->faulty_call && is_faulty(mesh, r->rank);
}

static void make_call(struct recording *r, int step, int index, enum hg_state state) {
    const struct call *call = &step_calls[index];
    uint64_t time_us = r->launch_us + INIT_US + (uint64_t)(step * CALLS + index) * CALL_US;
    bool reduces = call->kind == HG_ALL_REDUCE || call->kind == HG_REDUCE_SCATTER;
    struct hg_op op = {.count = call->count + slips_in(r, step, index) * (uint64_t)(r->rank + 1),
                       .stream = 0x55d0c0de0000,
                       .comm = call->axis + 1,
                       .peer = -1,
                       .site = (uint32_t)index + 1,
                       .kind = call->kind,
                       .type = HG_BFLOAT16,
                       .reduction = reduces ? HG_SUM : HG_NO_REDUCTION,
                       .state = state};
    if (hg_is_p2p(call->kind))
        op.peer = place_in(r->mesh, PIPELINE, r->rank) + call->direction;
    if (r->mesh->fault == CYCLE && step == r->steps && !index && is_faulty(r->mesh, r->rank))
        op.peer = r->mesh->sizes[PIPELINE] - 1;
    if (call->kind != HG_ALL_TO_ALL) {
        issue(r, op, time_us);
        return;
    }
    op.group = r->snapshot->process.operations + 1;
    for (op.peer = 0; op.peer < r->mesh->sizes[DATA]; op.peer++) {
        struct hg_op send = op, receive = op;
        send.kind = HG_SEND;
        receive.kind = HG_RECV;
        receive.count = call->count;
        issue(r, send, time_us);
        issue(r, receive, time_us);
    }
}

static void train(struct recording *r) {
    const struct mesh *mesh = r->mesh;
    int stop = mesh->stops[r->rank], ahead = 0;
    for (int step = 0; step <= r->steps; step++)
        for (int index = 0; index < (step < r->steps ? CALLS : stop); index++)
            if (makes_call(mesh, r->rank, index))
                make_call(r, step, index, HG_COMPLETED);
    if (stop == CALLS || is_held_back(mesh, r->rank))
        return;
    make_call(r, r->steps, stop, HG_STARTED);
    bool stalls_later = is_faulty(mesh, r->rank) && (mesh->fault == STALL || mesh->fault == DEATH);
    for (int index = stop + 1; index < (stalls_later ? mesh->faulty_call : CALLS); index++)
        if (makes_call(mesh, r->rank, index) && ahead++ < CALLS_AHEAD)
            make_call(r, r->steps, index, HG_ENQUEUED);
}

// As a ring does, which passes over what is in flight.
static void forget_oldest(struct recording *r) {
    hg_ops *history = &r->detail->history;
    size_t excess = history->count - HG_MIN(history->count, (size_t)r->job->operations), kept = 0;
    for (size_t i = 0; i < history->count; i++)
        if (i >= excess || hg_op_is_unfinished(&history->items[i]))
            history->items[kept++] = history->items[i];
    history->count = kept;
    size_t first = kept;
    for (int room = HG_MIN(r->job->operations, PROXY_HISTORY); first && room > 0;) {
        const struct hg_op *op = &history->items[--first];
        if (op->state == HG_COMPLETED && op->comm != TENSOR + 1)
            room -= op->channels * (hg_is_p2p(op->kind) ? 1 : 2);
    }
    for (size_t i = first; i < kept; i++)
        add_transfers(r, &history->items[i]);
}

static int count_steps(const struct job *job) {
    int per_step = 0;
    for (int index = 0; index < CALLS; index++)
        if (makes_call(&job->mesh, 0, index))
            per_step += step_calls[index].kind == HG_ALL_TO_ALL ? 2 * job->mesh.sizes[DATA] : 1;
    return HG_MAX(2 * job->operations / HG_MAX(per_step, 1), 4);
}

static struct hg_step_times draw_step_times(struct recording *r) {
    return (struct hg_step_times){.steps = 100,
                                  .step_us = CALLS * CALL_US + noise_below(r, 500),
                                  .host_us = 20 * HG_MS + noise_below(r, 500),
                                  .gpu_us = 70 * HG_MS + noise_below(r, 500),
                                  .blocked_us = 25 * HG_MS + noise_below(r, 500),
                                  .spread_us = 500 + noise_below(r, 500),
                                  .link_us = 5 * HG_MS + noise_below(r, 500)};
}

static void add_steps(struct recording *r) {
    struct hg_pace *pace = r->snapshot->pace = NEW(struct hg_pace, 1);
    *pace =
        (struct hg_pace){.step = (uint64_t)r->steps,
                         .ended_us = r->snapshot->process.completed_us,
                         .link_comm = DATA + 1,
                         .link_peer = (place_in(r->mesh, DATA, r->rank) + 1) % r->mesh->sizes[DATA],
                         .is_settled = true};
    pace->usual = draw_step_times(r);
    pace->recent = draw_step_times(r);
    for (uint64_t step = 1; step <= HG_MIN(pace->step, HG_STEP_INTERVALS); step++) {
        struct hg_step_times times = draw_step_times(r);
        *ADD(r->detail->steps) =
            (struct hg_step_interval){step,
                                      step,
                                      r->launch_us + INIT_US + step * CALLS * CALL_US,
                                      times.step_us,
                                      times.host_us,
                                      times.gpu_us,
                                      times.blocked_us,
                                      .steps = 1,
                                      .calls = CALLS,
                                      .link_peer = -1};
    }
}

static void add_hardware(struct recording *r) {
    struct hg_snapshot *snapshot = r->snapshot;
    int device = r->rank % RANKS_PER_NODE;
    snapshot->hardware = NEW(struct hg_hardware_status, 1);
    snapshot->hardware->checked_us = snapshot->time_us - noise_below(r, HG_SECOND);
    struct hg_hardware_part gpu = {device, device, HG_PART_GPU}, port = {1, device, HG_PART_PORT};
    snprintf(gpu.bus_id, sizeof gpu.bus_id, "0000:%02x:00", 0x18 + 0x10 * device);
    snprintf(gpu.uuid, sizeof gpu.uuid, "GPU-%08x-b284-b4c6-1f24-%012llx", r->rank,
             (unsigned long long)hg_mix(3, (uint64_t)r->rank) >> 16);
    snprintf(port.name, sizeof port.name, "mlx5_%d", device);
    snprintf(port.bus_id, sizeof port.bus_id, "0000:%02x:00", 0x19 + 0x10 * device);
    *ADD(snapshot->hardware_parts) = gpu;
    *ADD(snapshot->hardware_parts) = port;
}

static void fail_running_ops(struct recording *r) {
    HG_EACH(op, r->detail->history) {
        if (op->state != HG_STARTED)
            continue;
        struct hg_comm *comm = hg_snapshot_comm(r->snapshot, op->comm);
        op->outcome = HG_FAILED;
        op->result = comm->error = HG_REMOTE_ERROR;
        op->ended_us = comm->error_us = r->snapshot->time_us - 20 * HG_MS;
    }
}

static void take_dump(struct recording *r) {
    struct hg_snapshot *snapshot = r->snapshot;
    struct hg_process *process = &snapshot->process;
    bool held = is_held_back(r->mesh, r->rank);
    bool finished = r->mesh->fault == NO_FAULT, moves = finished || r->mesh->fault == MOVING;
    snapshot->trigger = moves ? HG_ON_OUTSIDE : HG_ON_WATCHDOG;
    snapshot->time_us = process->progress_us +
                        (moves ? CALL_US : TIMEOUT_US + HG_SECOND + noise_below(r, HG_SECOND));
    process->heartbeat_us = process->gpu_polled_us = snapshot->time_us - noise_below(r, 10 * HG_MS);
    if (finished) {
        snapshot->trigger = HG_ON_EXIT;
        process->fate = HG_EXITED;
        process->exit_status = 0;
        process->ended_us = snapshot->time_us;
    } else if (held && r->mesh->fault == DEATH) {
        snapshot->trigger = HG_ON_OUTSIDE;
        process->fate = HG_DEAD;
        process->signal = SIGSEGV;
        process->heartbeat_us = process->gpu_polled_us = process->progress_us;
    } else {
        r->detail->inspection = stacks_of(r->rank % RANKS_PER_NODE, held);
        r->detail->inspected_us = snapshot->time_us;
    }
    if (r->job->has_errors)
        fail_running_ops(r);
    hg_must(hg_snapshot_summarize(snapshot, r->detail) ? snapshot : NULL);
}

void describe_rank(const struct job *job, int rank, struct hg_snapshot *snapshot,
                   struct hg_detail *detail) {
    uint64_t clock_error_us = hg_mix(1, (uint64_t)(rank / RANKS_PER_NODE)) % HG_SECOND;
    struct recording r = {job,
                          &job->mesh,
                          rank,
                          snapshot,
                          detail,
                          FIRST_LAUNCH_US + (uint64_t)job->attempt * ATTEMPT_US + clock_error_us,
                          .noise = (uint64_t)rank,
                          .steps = count_steps(job)};
    *snapshot = (struct hg_snapshot){0};
    *detail = (struct hg_detail){0};
    if (job->mesh.fault == MOVING)
        r.steps += (int)noise_below(&r, (uint64_t)r.steps / 4);
    describe_process(&r);
    bool forms = job->mesh.fault != ABSENCE;
    for (enum axis axis = WORLD; axis < (forms ? AXES : TENSOR); axis++)
        add_comm(&r, axis, forms);
    if (forms) {
        add_sites(&r);
        add_peers(&r);
        train(&r);
        forget_oldest(&r);
    }
    take_dump(&r);
    if (forms && job->is_monitored) {
        add_steps(&r);
        add_hardware(&r);
    }
}
