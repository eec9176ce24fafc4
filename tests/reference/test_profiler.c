// The events that a profiler plugin sees.
#include "ranks.h"
#include "spy.h"
#include "testing.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum {
    EVERYTHING = (1 << 12) - 1
};

#define STATES_ARE(event, ...)                                                                     \
    ((event)->state_count * sizeof(int) == sizeof((int[]){__VA_ARGS__}) &&                         \
     memcmp((event)->states, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})) == 0)
#define SAME(a, b) (strcmp(a, b) == 0)

static struct spy *spy;

// Loading the plugin first also lets the library find it by its bare name.
static void init_with(struct rank *self, const char *path, const char *setting, int mask) {
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    CHECK(library);
    spy = dlsym(library, "spy");
    spy->mask_to_set = mask;
    setenv("NCCL_PROFILER_PLUGIN", setting, 1);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.commName = "world";
    OK(ncclCommInitRankConfig(&self->comm, self->size, self->id, self->rank, &config));
}

static struct spy_event *nth(uint64_t type, int index) {
    for (int i = 0; i < spy->event_count; i++)
        if (spy->events[i].described.type == type && index-- == 0)
            return &spy->events[i];
    return NULL;
}

static int count(uint64_t type) {
    int found = 0;
    while (nth(type, found))
        found++;
    return found;
}

static struct spy_event *only(uint64_t type) {
    struct spy_event *event = nth(type, 0);
    CHECK(event && count(type) == 1);
    return event;
}

static const union profiler_details *details(uint64_t type, int index) {
    struct spy_event *event = nth(type, index);
    CHECK(event);
    return &event->described.details;
}

static struct spy_event *step_of(const struct spy_event *op, int step) {
    for (int i = 0; i < spy->event_count; i++)
        if (spy->events[i].described.parent == op && spy->events[i].described.details.step == step)
            return &spy->events[i];
    return NULL;
}

static ncclResult_t sum(struct rank *self, size_t floats) {
    void *buffer = rank_buffer(floats * sizeof(float));
    return ncclAllReduce(buffer, buffer, floats, ncclFloat32, ncclSum, self->comm, NULL);
}

// Returns the bytes that it moved.
static size_t check_finished_op(const struct spy_event *op) {
    CHECK(op && STATES_ARE(op, PROFILER_PROXY_OP_IN_PROGRESS));
    CHECK(!pthread_equal(op->thread, pthread_self()));
    const struct profiler_proxy_op *described = &op->described.details.proxy_op;
    size_t bytes = 0;
    for (int i = 0; i < described->steps; i++) {
        const struct spy_event *step = step_of(op, i);
        CHECK(step && step->stopped_at && step->stopped_at < op->stopped_at);
        CHECK(described->is_send ? STATES_ARE(step, PROFILER_SEND_GPU_WAIT, PROFILER_SEND_PEER_WAIT,
                                              PROFILER_SEND_WAIT)
                                 : STATES_ARE(step, PROFILER_RECV_WAIT, PROFILER_RECV_FLUSH_WAIT,
                                              PROFILER_RECV_GPU_WAIT));
        bytes += step->transferred;
    }
    CHECK(!step_of(op, described->steps));
    return bytes;
}

RANKS_TEST_WITHOUT_COMM(a_collective_gives_the_whole_tree_of_events, 3) {
    init_with(self, SPY5, SPY5, EVERYTHING);
    const size_t floats = 9 * STEP_BYTES / sizeof(float);
    OK(sum(self, floats));

    struct spy_event *group_api = only(PROFILE_GROUP_API);
    struct spy_event *call = only(PROFILE_COLL_API);
    struct spy_event *group = only(PROFILE_GROUP);
    struct spy_event *coll = only(PROFILE_COLL);
    CHECK(STATES_ARE(group_api, PROFILER_GROUP_START_API_STOP, PROFILER_GROUP_END_API_START));
    CHECK(group_api->described.details.group_api.depth == 1);
    CHECK(call->described.parent == group_api && pthread_equal(call->thread, pthread_self()));
    CHECK(coll->described.parent == call && coll->described.grouped_coll.group == group);
    CHECK(call->stopped_at < group->started_at && coll->stopped_at < group->stopped_at &&
          group->stopped_at < group_api->stopped_at);

    const struct profiler_coll *fields = &coll->described.details.coll;
    CHECK(coll->described.rank == self->rank && fields->count == floats && fields->sequence == 0);
    CHECK(SAME(fields->function, "AllReduce") && SAME(fields->type, "ncclFloat32"));
    CHECK(SAME(fields->algorithm, "RING") && SAME(fields->protocol, "SIMPLE"));

    CHECK(count(PROFILE_PROXY_OP) == 2);
    for (int i = 0; i < 2; i++) {
        const struct profiler_proxy_op *op = &details(PROFILE_PROXY_OP, i)->proxy_op;
        CHECK(op->peer == (self->rank + (op->is_send ? 1 : 2)) % 3);
        CHECK(op->steps == 12 && op->chunk_size == STEP_BYTES);
        CHECK(check_finished_op(nth(PROFILE_PROXY_OP, i)) == 12 * (size_t)STEP_BYTES);
        CHECK(nth(PROFILE_PROXY_OP, i)->described.parent == coll);
    }
}

RANKS_TEST_WITHOUT_COMM(init_describes_the_communicator, 3) {
    setenv("NCCL_HOSTID", self->rank ? "b" : "a", 1);
    init_with(self, SPY5, "spy5", 0);
    CHECK(spy->version == 5 && SAME(spy->name, "world"));
    CHECK(spy->nodes == 2 && spy->size == 3 && spy->rank == self->rank);
    uint64_t hashes[3] = {spy->hash};
    for (int i = 1; i < 3; i++) {
        ncclComm_t child;
        OK(ncclCommSplit(self->comm, 0, 0, &child, NULL));
        hashes[i] = spy->hash;
        OK(ncclCommFinalize(child));
        CHECK(spy->finalizes == i - 1);
        OK(i == 1 ? ncclCommDestroy(child) : ncclCommAbort(child));
        CHECK(spy->finalizes == i);
    }
    for (int i = 0; i < 3; i++)
        CHECK(rank_all_agree(self, hashes[i]) && hashes[i] != hashes[(i + 1) % 3]);
}

RANKS_TEST_WITHOUT_COMM(version_4_has_no_api_events, 2) {
    init_with(self, SPY4, "STATIC_PLUGIN", EVERYTHING);
    OK(sum(self, 1));
    CHECK(spy->version == 4 && SAME(spy->name, "world") && rank_all_agree(self, spy->hash));
    CHECK(count(PROFILE_GROUP_API) == 0 && count(PROFILE_COLL_API) == 0);
    CHECK(only(PROFILE_COLL)->described.parent == only(PROFILE_GROUP));
    CHECK(check_finished_op(nth(PROFILE_PROXY_OP, 0)) == sizeof(float));
}

RANKS_TEST_WITHOUT_COMM(none_and_missing_plugins_are_harmless, 2) {
    init_with(self, SPY5, self->rank ? "none" : "absent", EVERYTHING);
    rank_check_sum(self->comm);
    CHECK(spy->inits == 0);
}

RANKS_TEST_WITHOUT_COMM(the_mask_is_read_at_each_call_and_brings_ancestors, 2) {
    init_with(self, SPY5, SPY5, 0);
    OK(sum(self, 1));
    CHECK(spy->event_count == 0);
    *spy->mask = PROFILE_COLL_API;
    OK(sum(self, 1));
    CHECK(spy->event_count == 2 && only(PROFILE_GROUP_API) && only(PROFILE_COLL_API));
    *spy->mask = PROFILE_PROXY_OP;
    OK(sum(self, 1));
    CHECK(count(PROFILE_PROXY_OP) == 2 && count(PROFILE_PROXY_STEP) == 0);
    CHECK(only(PROFILE_COLL)->described.details.coll.sequence == 2 && only(PROFILE_GROUP));
}

RANKS_TEST_WITHOUT_COMM(a_group_is_reported_as_nccl_would, 2) {
    init_with(self, SPY5, SPY5, PROFILE_COLL | PROFILE_P2P);
    int *in = rank_buffer(64);
    OK(ncclGroupStart());
    OK(ncclAlltoAll(in, rank_buffer(64), 3, ncclInt32, self->comm, NULL));
    OK(sum(self, 0));
    OK(sum(self, 1));
    OK(ncclAllGather(in, rank_buffer(64), 5, ncclInt32, self->comm, NULL));
    CHECK(count(PROFILE_P2P_API) == 4 && count(PROFILE_COLL_API) == 2 && !nth(PROFILE_GROUP, 0));
    CHECK(!only(PROFILE_GROUP_API)->stopped_at);
    OK(ncclGroupEnd());

    CHECK(only(PROFILE_GROUP_API)->stopped_at && count(PROFILE_P2P) == 4);
    CHECK(details(PROFILE_GROUP_API, 0)->group_api.depth == 2);
    CHECK(details(PROFILE_COLL_API, 1)->coll_api.count == 5);
    const struct profiler_coll *gather = &details(PROFILE_COLL, 1)->coll;
    CHECK(gather->count == 20 && SAME(gather->type, "ncclInt8") && gather->sequence == 0);
    for (int i = 0; i < 4; i++) {
        const struct profiler_p2p *p2p = &details(PROFILE_P2P, i)->p2p;
        CHECK(SAME(p2p->function, i % 2 ? "Recv" : "Send") && p2p->peer == i / 2);
        CHECK(p2p->count == 3 && nth(PROFILE_P2P, i)->described.parent == nth(PROFILE_P2P_API, i));
    }
}

RANKS_TEST_WITHOUT_COMM(one_rank_collectives_are_silent, 1) {
    init_with(self, SPY5, SPY5, EVERYTHING);
    rank_check_sum(self->comm);
    CHECK(spy->inits == 1 && spy->event_count == 0);
}

RANKS_TEST_WITHOUT_COMM(the_reported_algorithm_and_protocol_are_the_real_ones, 3) {
    setenv("NCCL_ALGO", "Tree", 1);
    setenv("NCCL_PROTO", "LL", 1);
    init_with(self, SPY5, SPY5, EVERYTHING);
    OK(sum(self, 5000));
    const struct profiler_coll *coll = &details(PROFILE_COLL, 0)->coll;
    CHECK(SAME(coll->algorithm, "TREE") && SAME(coll->protocol, "LL"));
    CHECK(count(PROFILE_PROXY_OP) == (self->rank == 0 ? 4 : 2));
    for (int i = 0; i < count(PROFILE_PROXY_OP); i++) {
        const struct profiler_proxy_op *op = &details(PROFILE_PROXY_OP, i)->proxy_op;
        CHECK(op->steps == 3 && (op->peer == 0) == (self->rank != 0));
        CHECK(check_finished_op(nth(PROFILE_PROXY_OP, i)) == 5000 * sizeof(float));
    }
}

// Two sends of 20 steps and a receive, none of which the peer answers.
static ncclResult_t talk_to_nobody(struct rank *self) {
    const size_t bytes = 20 * (size_t)STEP_BYTES;
    OK(ncclGroupStart());
    for (int i = 0; i < 2; i++)
        OK(ncclSend(rank_buffer(bytes), bytes, ncclInt8, 1, self->comm, NULL));
    OK(ncclRecv(rank_buffer(bytes), bytes, ncclInt8, 1, self->comm, NULL));
    return ncclGroupEnd();
}

static void wait_for_steps(int steps) {
    for (bool there = false; !there; rank_sleep_ms(1)) {
        pthread_mutex_lock(&spy->lock);
        there = count(PROFILE_PROXY_STEP) >= steps;
        pthread_mutex_unlock(&spy->lock);
    }
}

static void check_stuck_events(void) {
    const struct spy_event *send = nth(PROFILE_PROXY_OP, 0);
    const struct spy_event *queued = nth(PROFILE_PROXY_OP, 1);
    const struct spy_event *recv = nth(PROFILE_PROXY_OP, 2);
    CHECK(send && queued && recv && !send->stopped_at && !queued->stopped_at && !recv->stopped_at);
    CHECK(queued->state_count == 0 && count(PROFILE_PROXY_STEP) == 24);
    for (int i = 0; i < 8; i++) {
        const struct spy_event *sent = step_of(send, i);
        const struct spy_event *held = step_of(send, 8 + i);
        const struct spy_event *awaited = step_of(recv, i);
        CHECK(sent && sent->stopped_at);
        CHECK(held && !held->stopped_at &&
              STATES_ARE(held, PROFILER_SEND_GPU_WAIT, PROFILER_SEND_PEER_WAIT));
        CHECK(awaited && !awaited->stopped_at && STATES_ARE(awaited, PROFILER_RECV_WAIT));
    }
    CHECK(nth(PROFILE_P2P, 2)->stopped_at && only(PROFILE_GROUP_API)->stopped_at);
}

RANKS_TEST_WITHOUT_COMM(stuck_steps_stay_open_through_an_abort, 2) {
    init_with(self, SPY5, SPY5, EVERYTHING);
    if (self->rank == 0) {
        struct call call;
        call_expect_blocked(&call, talk_to_nobody, self);
        wait_for_steps(24);
        OK(ncclCommAbort(self->comm));
        CHECK(call_result(&call) == ncclInternalError && spy->finalizes == 1);
        self->comm = NULL;
        check_stuck_events();
    }
    rank_barrier();
}

RANKS_TEST_WITHOUT_COMM(no_event_follows_finalize, 2) {
    init_with(self, SPY5, SPY5, EVERYTHING);
    OK(ncclGroupStart());
    OK(sum(self, 1));
    rank_abort(self);
    int clock = spy->clock;
    FAILS(ncclGroupEnd(), ncclInternalError, "aborted");
    CHECK(spy->finalizes == 1 && spy->clock == clock);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_collective_gives_the_whole_tree_of_events),
        cmocka_unit_test(init_describes_the_communicator),
        cmocka_unit_test(version_4_has_no_api_events),
        cmocka_unit_test(none_and_missing_plugins_are_harmless),
        cmocka_unit_test(the_mask_is_read_at_each_call_and_brings_ancestors),
        cmocka_unit_test(a_group_is_reported_as_nccl_would),
        cmocka_unit_test(one_rank_collectives_are_silent),
        cmocka_unit_test(the_reported_algorithm_and_protocol_are_the_real_ones),
        cmocka_unit_test(stuck_steps_stay_open_through_an_abort),
        cmocka_unit_test(no_event_follows_finalize),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
