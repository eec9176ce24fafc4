// However a communicator ends, its peers and the program's memory come to no harm.
#include "scenarios.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    SMALL = 5,
    LARGE = 6000,
};

static void forget(struct member *member, ncclResult_t (*end)(ncclComm_t)) {
    OK(end(member->comm));
    member->comm = NULL;
}

static void await_signal(void *semaphore) {
    sem_wait(semaphore);
}

// Each kernel is still queued when the abort returns, and all that it needs is there when it runs.
void abort_before_start(struct team *team) {
    for (size_t count = SMALL; count <= LARGE; count += LARGE - SMALL) {
        sem_t gate;
        sem_init(&gate, 0, 0);
        fill_with_rank(team, count);
        struct member *last = &team->members[team->count - 1];
        bool aborts = last->rank == team->size - 1;
        if (aborts)
            OK(cuda.cuLaunchHostFunc(last->stream, await_signal, &gate));
        sum_in_place(team, count);
        if (aborts)
            forget(last, ncclCommAbort);
        sem_post(&gate);
        EACH_MEMBER(team) {
            int value;
            member_read(member, 0, &value, sizeof value);
            CHECK(value == member->rank + 1);
            CHECK(!member->comm || await_error(member) == ncclRemoteError);
            forget(member, ncclCommAbort);
        }
        team_connect(team);
    }
}

void finalize_in_turn(struct team *team) {
    fill_with_rank(team, LARGE);
    sum_in_place(team, LARGE);
    EACH_MEMBER(team) {
        OK(ncclCommFinalize(member->comm));
        forget(member, ncclCommDestroy);
    }
    expect_everywhere(team, LARGE, sum_of_ranks(team));
    team_connect(team);
}

// The root has freed its memory by the time that the others take its data. For teams of one.
void root_leaves_early(struct team *team) {
    struct member *member = team->members;
    fill_with_rank(team, SMALL);
    if (member->rank != 0)
        team_barrier();
    OK(ncclBcast(member->memory, SMALL, ncclInt32, 0, member->comm, member->stream));
    expect_everywhere(team, SMALL, 1);
    forget(member, ncclCommDestroy);
    if (member->rank == 0)
        team_barrier();
    team_connect(team);
}

// The graph must not drive the new communicator, whose memory could lie where the old one's did.
void replay_after_abort(struct team *team) {
    struct member *member = team->members;
    fill_with_rank(team, SMALL);
    OK(cuda.cuStreamBeginCapture_v2(member->stream, CAPTURE_MODE_THREAD_LOCAL));
    sum_in_place(team, SMALL);
    void *executable = member_end_capture(member);
    team_barrier();
    forget(member, ncclCommAbort);
    team_connect(team);
    OK(cuda.cuGraphLaunch(executable, member->stream));
    expect_everywhere(team, SMALL, member->rank + 1);
    OK(cuda.cuGraphExecDestroy(executable));
    sum_in_place(team, SMALL);
    expect_everywhere(team, SMALL, sum_of_ranks(team));
}

// A profiler's init runs between a split's exchange on the parent and those on the child.
static atomic_bool holds_init, has_reached_init;

static int hold_init(void) {
    has_reached_init = true;
    if (holds_init)
        team_barrier();
    return 1; // which drops the plugin
}

__attribute__((visibility("default"))) const struct {
    const char *name;
    int (*init)(void);
    void *rest[4];
} ncclProfiler_v5 = {"holder", hold_init};

static void *abort_during_split(void *member) {
    while (!has_reached_init)
        usleep(1000);
    OK(ncclCommAbort(((struct member *)member)->comm));
    return NULL;
}

// For two teams of one, with NCCL_PROFILER_PLUGIN=STATIC_PLUGIN.
void abort_in_split(struct team *team) {
    struct member *member = team->members;
    ncclComm_t child = NULL;
    pthread_t thread;
    has_reached_init = false;
    holds_init = member->rank == 1;
    if (holds_init) {
        CHECK(ncclCommSplit(member->comm, 0, 0, &child, NULL) != ncclSuccess);
        return;
    }
    OK(pthread_create(&thread, NULL, abort_during_split, member));
    CHECK(ncclCommSplit(member->comm, 0, 0, &child, NULL) == ncclInternalError && !child);
    OK(pthread_join(thread, NULL));
    member->comm = NULL;
    team_barrier();
}
