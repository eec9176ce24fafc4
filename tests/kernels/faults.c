// Wrong programs get exact errors, and every wait can be ended. The last rank is the odd one.
#include "scenarios.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SMALL = 4,
    LARGE = 400000, // more than a pipe holds
    SETTLE_US = 300000,
};

static bool is_last(const struct team *team, const struct member *member) {
    return member->rank == team->size - 1;
}

static bool has_last(const struct team *team) {
    return is_last(team, &team->members[team->count - 1]);
}

// A new communicator must work as if the old one had never been.
static void start_again(struct team *team) {
    team_barrier();
    EACH_MEMBER(team)
        OK(ncclCommAbort(member->comm));
    team_synchronize(team);
    team_connect(team);
    fill_with_rank(team, SMALL);
    sum_in_place(team, SMALL);
    expect_everywhere(team, SMALL, sum_of_ranks(team));
}

static ncclResult_t reduce_with_odd_type(struct team *team, size_t count, bool odd) {
    OK(ncclGroupStart());
    EACH_MEMBER(team)
        OK(ncclAllReduce(member->memory, member->memory, count,
                         odd && is_last(team, member) ? ncclFloat32 : ncclInt32, ncclSum,
                         member->comm, member->stream));
    return ncclGroupEnd();
}

static void expect_untouched(struct team *team) {
    EACH_MEMBER(team) {
        int value;
        member_read(member, 0, &value, sizeof value);
        CHECK(value == member->rank + 1);
    }
}

// On a loaded machine a peer may be too late for the call itself to fail, so that is only printed.
void mismatch(struct team *team) {
    fill_with_rank(team, SMALL);
    team_barrier();
    ncclResult_t result = reduce_with_odd_type(team, SMALL, true);
    printf("the call gave %d\n", result);
    EACH_MEMBER(team)
        CHECK(await_error(member) == ncclInvalidUsage);
    CHECK(error_has("disagree on the data type") && error_has("(4 x ncclFloat32, ncclSum)") &&
          error_has("(4 x ncclInt32, ncclSum)"));
    expect_untouched(team);
    start_again(team);
}

void message_mismatch(struct team *team) {
    fill_with_rank(team, SMALL);
    OK(ncclGroupStart());
    EACH_MEMBER(team) {
        if (member->rank == 0)
            OK(ncclSend(member->memory, 3, ncclInt32, team->size - 1, member->comm,
                        member->stream));
        if (is_last(team, member))
            OK(ncclRecv(member->memory, 4, ncclInt32, 0, member->comm, member->stream));
    }
    ncclResult_t result = ncclGroupEnd();
    CHECK(result == ncclSuccess || result == ncclInvalidUsage);
    EACH_MEMBER(team)
        if (member->rank == 0 || is_last(team, member))
            CHECK(await_error(member) == ncclInvalidUsage && error_has("disagree on the count"));
    expect_untouched(team);
    start_again(team);
}

// Only the kernels can see that the ranks replay different graphs. For teams of one.
void replay_mismatch(struct team *team) {
    struct member *member = team->members;
    for (size_t count = SMALL; count <= LARGE; count += LARGE - SMALL) {
        void *executables[2];
        fill_with_rank(team, count);
        for (int i = 0; i < 2; i++) {
            OK(cuda.cuStreamBeginCapture_v2(member->stream, CAPTURE_MODE_THREAD_LOCAL));
            OK(ncclAllReduce(member->memory, member->memory, count, ncclInt32,
                             i ? ncclMax : ncclSum, member->comm, member->stream));
            executables[i] = member_end_capture(member);
        }
        team_barrier();
        OK(cuda.cuGraphLaunch(executables[is_last(team, member)], member->stream));
        expect_untouched(team);
        CHECK(await_error(member) == ncclInvalidUsage && error_has("disagree on the reduction"));
        for (int i = 0; i < 2; i++)
            OK(cuda.cuGraphExecDestroy(executables[i]));
        start_again(team);
    }
}

// The others have launched before the last rank calls. It never launches, and their kernels end.
void late_mismatch(struct team *team) {
    fill_with_rank(team, SMALL);
    if (!has_last(team))
        OK(reduce_with_odd_type(team, SMALL, true));
    team_barrier();
    if (has_last(team))
        reduce_with_odd_type(team, SMALL, true);
    expect_untouched(team);
    EACH_MEMBER(team)
        CHECK(await_error(member) == ncclInvalidUsage && error_has("disagree on the data type"));
    start_again(team);
}

// Each of these waits in another place for the last rank, which does not come.
static void issue_without_last(struct team *team, int kind) {
    OK(ncclGroupStart());
    EACH_MEMBER(team) {
        char *memory = member->memory;
        int last = team->size - 1;
        if (member->rank != last)
            OK(kind < 2 ? ncclAllReduce(memory, memory, kind ? LARGE : SMALL, ncclInt32, ncclSum,
                                        member->comm, member->stream)
               : kind == 2
                   ? ncclSend(memory, LARGE * 8, ncclInt32, last, member->comm, member->stream)
                   : ncclRecv(memory, SMALL, ncclInt32, last, member->comm, member->stream));
    }
    OK(ncclGroupEnd());
}

void aborts(struct team *team) {
    for (int kind = 0; kind < 4; kind++) {
        team_reserve(team, sizeof(int) * 8 * LARGE);
        issue_without_last(team, kind);
        usleep(SETTLE_US);
        EACH_MEMBER(team)
            CHECK(is_last(team, member) || cuda.cuStreamQuery(member->stream) == DRIVER_NOT_READY);
        team_barrier();
        // The last rank is still there, so nothing but the abort can end the waits.
        EACH_MEMBER(team)
            if (!is_last(team, member)) {
                OK(ncclCommAbort(member->comm));
                member->comm = NULL;
            }
        team_synchronize(team);
        start_again(team);
    }
}

// The last rank has a process to itself, which ends with its communicator open.
void lost_peer(struct team *team) {
    fill_with_rank(team, SMALL);
    issue_without_last(team, 0);
    team_barrier();
    if (has_last(team))
        _exit(0);
    team_synchronize(team);
    EACH_MEMBER(team) {
        CHECK(await_error(member) == ncclRemoteError && error_has("has exited or closed"));
        OK(ncclCommAbort(member->comm));
        member->comm = NULL;
    }
}

// The root's call is the earlier by its number, so only the dispute's age can end its kernel.
void replayed_broadcast(struct team *team) {
    enum {
        COUNT = 12 << 20 // more than all channels hold
    };
    struct member *member = team->members;
    void *executables[2];
    team_reserve(team, sizeof(int) * COUNT);
    for (int i = 0; i < 2; i++) {
        OK(cuda.cuStreamBeginCapture_v2(member->stream, CAPTURE_MODE_THREAD_LOCAL));
        OK(ncclBcast(member->memory, COUNT, i ? ncclFloat32 : ncclInt32, 0, member->comm,
                     member->stream));
        executables[i] = member_end_capture(member);
    }
    team_barrier();
    OK(cuda.cuGraphLaunch(executables[is_last(team, member)], member->stream));
    team_synchronize(team);
    CHECK(await_error(member) == ncclInvalidUsage && error_has("disagree on the data type"));
    for (int i = 0; i < 2; i++)
        OK(cuda.cuGraphExecDestroy(executables[i]));
    start_again(team);
}

// For one team with one stream, which makes no group.
void shared_stream(struct team *team) {
    fill_with_rank(team, SMALL);
    ncclResult_t result = ncclSuccess;
    EACH_MEMBER(team)
        result = ncclAllReduce(member->memory, member->memory, SMALL, ncclInt32, ncclSum,
                               member->comm, member->stream);
    CHECK(result == ncclInvalidUsage && error_has("ranks 0 and 1 share a stream"));
    team_synchronize(team);
    start_again(team);
}

// For a recorder to look at. It never ends.
void stall(struct team *team) {
    fill_with_rank(team, LARGE);
    sum_in_place(team, LARGE);
    issue_without_last(team, 1);
    team_synchronize(team);
    for (;;)
        pause();
}
