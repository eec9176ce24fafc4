#include "mesh.h"

#include "support/containers.h"

const struct call step_calls[CALLS] = {
    {PIPELINE, HG_RECV, -1, 8 << 20, "recv_forward"},
    {TENSOR, HG_ALL_GATHER, 0, 1 << 20, "gather_activations"},
    {TENSOR, HG_REDUCE_SCATTER, 0, 1 << 20, "scatter_activations"},
    {DATA, HG_ALL_TO_ALL, 0, 1 << 16, "route_tokens"},
    {PIPELINE, HG_SEND, +1, 8 << 20, "send_forward"},
    {PIPELINE, HG_RECV, +1, 8 << 20, "recv_backward"},
    {TENSOR, HG_ALL_GATHER, 0, 1 << 20, "gather_gradients"},
    {TENSOR, HG_REDUCE_SCATTER, 0, 1 << 20, "scatter_gradients"},
    {PIPELINE, HG_SEND, -1, 8 << 20, "send_backward"},
    {DATA, HG_REDUCE_SCATTER, 0, 40 << 20, "reduce_bucket"},
    {DATA, HG_ALL_GATHER, 0, 40 << 20, "gather_parameters"},
    {WORLD, HG_ALL_REDUCE, 0, 1 << 10, "clip_grad_norm"},
};

static int stride_of(const struct mesh *mesh, enum axis axis) {
    return axis == PIPELINE ? mesh->sizes[TENSOR] * mesh->sizes[DATA]
           : axis == DATA   ? mesh->sizes[TENSOR]
                            : 1;
}

int place_in(const struct mesh *mesh, enum axis axis, int rank) {
    return rank / stride_of(mesh, axis) % mesh->sizes[axis];
}

int member_at(const struct mesh *mesh, enum axis axis, int rank, int place) {
    return rank + (place - place_in(mesh, axis, rank)) * stride_of(mesh, axis);
}

bool is_faulty(const struct mesh *mesh, int rank) {
    int past = rank - mesh->first_faulty;
    if (mesh->fault == CYCLE && place_in(mesh, PIPELINE, rank) == mesh->sizes[PIPELINE] - 1)
        return false;
    return mesh->fault > MOVING &&
           (!past || (past > 0 && mesh->faulty_every && past % mesh->faulty_every == 0));
}

bool makes_call(const struct mesh *mesh, int rank, int index) {
    const struct call *call = &step_calls[index];
    int peer = place_in(mesh, call->axis, rank) + call->direction;
    return mesh->sizes[call->axis] > 1 && peer >= 0 && peer < mesh->sizes[call->axis] &&
           (call->kind != HG_ALL_TO_ALL || mesh->has_all_to_all);
}

static bool is_struck(const struct mesh *mesh, int rank) {
    return mesh->stops[rank] == mesh->faulty_call && is_faulty(mesh, rank);
}

bool is_held_back(const struct mesh *mesh, int rank) {
    return is_struck(mesh, rank) && (mesh->fault == STALL || mesh->fault == DEATH);
}

int call_on(const struct mesh *mesh, enum axis axis) {
    int index = 0;
    while (step_calls[index].axis != axis || step_calls[index].kind == HG_RECV ||
           (step_calls[index].kind == HG_ALL_TO_ALL && !mesh->has_all_to_all))
        index++;
    return index;
}

struct run {
    struct mesh *mesh;
    hg_ranks moved;
    int *arrivals; // by the first member of a group, and its axis
    bool *struck;  // likewise
};

static void pass_call(struct run *run, int rank) {
    run->mesh->stops[rank]++;
    *ADD(run->moved) = rank;
}

static void meet_peer(struct run *run, int rank, const struct call *call) {
    const struct mesh *mesh = run->mesh;
    int peer = member_at(mesh, PIPELINE, rank, place_in(mesh, PIPELINE, rank) + call->direction);
    const struct call *theirs = mesh->stops[peer] < CALLS ? &step_calls[mesh->stops[peer]] : NULL;
    if (theirs && theirs->direction == -call->direction && theirs->kind != call->kind &&
        !is_struck(mesh, rank) && !is_struck(mesh, peer) && run->arrivals[peer * AXES + PIPELINE]) {
        run->arrivals[peer * AXES + PIPELINE] = 0;
        pass_call(run, rank);
        pass_call(run, peer);
    } else {
        run->arrivals[rank * AXES + PIPELINE] = 1;
    }
}

static void meet_group(struct run *run, int rank, enum axis axis) {
    const struct mesh *mesh = run->mesh;
    int group = member_at(mesh, axis, rank, 0) * AXES + (int)axis;
    run->struck[group] |= is_struck(mesh, rank);
    if (++run->arrivals[group] < mesh->sizes[axis] || run->struck[group])
        return;
    run->arrivals[group] = 0;
    for (int place = 0; place < mesh->sizes[axis]; place++)
        pass_call(run, member_at(mesh, axis, rank, place));
}

static void move_on(struct run *run, int rank) {
    const struct mesh *mesh = run->mesh;
    int index = mesh->stops[rank];
    if (index == CALLS || is_held_back(mesh, rank) ||
        (mesh->fault == CYCLE && is_struck(mesh, rank)))
        return;
    if (!makes_call(mesh, rank, index))
        pass_call(run, rank);
    else if (hg_is_p2p(step_calls[index].kind))
        meet_peer(run, rank, &step_calls[index]);
    else
        meet_group(run, rank, step_calls[index].axis);
}

void run_last_step(struct mesh *mesh) {
    size_t ranks = (size_t)mesh->sizes[WORLD];
    struct run run = {mesh, .arrivals = NEW(int, ranks *AXES), .struck = NEW(bool, ranks *AXES)};
    mesh->stops = NEW(unsigned char, ranks);
    for (int rank = 0; rank < mesh->sizes[WORLD]; rank++)
        *ADD(run.moved) = rank;
    while (run.moved.count)
        move_on(&run, run.moved.items[--run.moved.count]);
    free(run.moved.items);
    free(run.arrivals);
    free(run.struck);
}
