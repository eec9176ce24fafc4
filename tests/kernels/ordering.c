// Calls run in the order of their streams, in graphs too, and on communicators that come and go.
#include "scenarios.h"

#include <unistd.h>

enum {
    SMALL = 5,
    LARGE = 6000,
};

static bool owns_stream(const struct team *team, const struct member *member) {
    return member == team->members || member->stream != team->members->stream;
}

// Memory holds a value, the value from the rank before, and a scalar.
static void issue_step(struct team *team, const ncclRedOp_t *scaled) {
    OK(ncclGroupStart());
    EACH_MEMBER(team)
        OK(ncclAllReduce(member->memory, member->memory, LARGE, ncclInt32,
                         scaled[member - team->members], member->comm, member->stream));
    OK(ncclGroupEnd());
    sum_in_place(team, SMALL);
    OK(ncclGroupStart());
    EACH_MEMBER(team) {
        int *values = (int *)member->memory;
        OK(ncclSend(values + LARGE + 1, 1, ncclInt32, (member->rank + 1) % team->size, member->comm,
                    member->stream));
        OK(ncclRecv(values + LARGE, 1, ncclInt32, (member->rank + team->size - 1) % team->size,
                    member->comm, member->stream));
    }
    OK(ncclGroupEnd());
}

void graphs(struct team *team) {
    ncclRedOp_t scaled[MAX_RANKS] = {0};
    void *executables[MAX_RANKS] = {0};
    team_reserve(team, (LARGE + 2) * sizeof(int));
    EACH_MEMBER(team) {
        OK(ncclRedOpCreatePreMulSum(&scaled[member - team->members],
                                    (int *)member->memory + LARGE + 1, ncclInt32, ncclScalarDevice,
                                    member->comm));
        if (owns_stream(team, member))
            OK(cuda.cuStreamBeginCapture_v2(member->stream, CAPTURE_MODE_THREAD_LOCAL));
    }
    issue_step(team, scaled);
    EACH_MEMBER(team)
        if (owns_stream(team, member))
            OK(cuda.cuStreamEndCapture(member->stream, &executables[member - team->members]));
    for (int i = 0; i < team->count; i++)
        executables[i] = executables[i] ? graph_instantiate(executables[i]) : NULL;
    team_barrier();

    for (int turn = 0; turn < 5; turn++) {
        int expected = 0, values[LARGE + 1];
        for (int rank = 0; rank < team->size; rank++)
            expected += (rank + 1) * (rank + turn);
        fill_with_rank(team, LARGE);
        EACH_MEMBER(team)
            member_write(member, (LARGE + 1) * sizeof(int), &(int){member->rank + turn},
                         sizeof(int));
        if (turn == 2)
            issue_step(team, scaled);
        EACH_MEMBER(team)
            if (turn != 2 && owns_stream(team, member))
                OK(cuda.cuGraphLaunch(executables[member - team->members], member->stream));
        EACH_MEMBER(team) {
            member_read(member, 0, values, sizeof values);
            for (int i = 0; i < LARGE; i++)
                CHECK(values[i] == expected * (i < SMALL ? team->size : 1));
            CHECK(values[LARGE] == (member->rank + team->size - 1) % team->size + turn);
        }
    }
    team_barrier();
    EACH_MEMBER(team)
        if (owns_stream(team, member))
            OK(cuda.cuGraphExecDestroy(executables[member - team->members]));
}

// Nothing on the host orders these: the writes before a call, the calls on two streams, which use
// the same pipes, or the copy after.
void changing_streams(struct team *team) {
    enum {
        CALLS = 6,
        BYTES = LARGE * sizeof(int)
    };
    cudaStream_t others[MAX_RANKS] = {0};
    team_reserve(team, (size_t)2 * CALLS * BYTES);
    EACH_MEMBER(team)
        OK(cuda.cuStreamCreate((void **)&others[member - team->members],
                               DRIVER_STREAM_NON_BLOCKING));
    for (size_t call = 0; call < CALLS; call++) {
        cudaStream_t streams[MAX_RANKS] = {0};
        OK(ncclGroupStart());
        EACH_MEMBER(team) {
            size_t index = member - team->members;
            char *buffer = member->memory + (CALLS + call) * BYTES;
            streams[index] = (call + member->rank) % 2 ? others[index] : member->stream;
            OK(cuda.cuMemsetD8Async(buffer, call + member->rank, BYTES, streams[index]));
            OK(ncclAllReduce(buffer, buffer, BYTES, ncclUint8, ncclMax, member->comm,
                             streams[index]));
        }
        OK(ncclGroupEnd());
        EACH_MEMBER(team)
            OK(cuda.cuMemcpyAsync(member->memory + call * BYTES,
                                  member->memory + (CALLS + call) * BYTES, BYTES,
                                  streams[member - team->members]));
    }
    EACH_MEMBER(team) {
        unsigned char results[CALLS * BYTES];
        OK(cuda.cuStreamSynchronize(others[member - team->members]));
        OK(cuda.cuStreamDestroy_v2(others[member - team->members]));
        member_read(member, 0, results, sizeof results);
        for (size_t at = 0; at < sizeof results; at++)
            CHECK(results[at] == at / BYTES + team->size - 1);
    }
}

void ungrouped_calls(struct team *team) {
    for (size_t count = SMALL; count <= LARGE; count += LARGE - SMALL) {
        fill_with_rank(team, count);
        EACH_MEMBER(team)
            OK(ncclAllReduce(member->memory, member->memory, count, ncclInt32, ncclSum,
                             member->comm, member->stream));
        expect_everywhere(team, count, sum_of_ranks(team));
    }
}

// Later than the others would wait in streams of their own. For a thread to each rank.
void late_in_default_stream(struct team *team) {
    struct member *member = team->members;
    fill_with_rank(team, SMALL);
    usleep(member->rank ? 0 : 1300000);
    OK(ncclAllReduce(member->memory, member->memory, SMALL, ncclInt32, ncclSum, member->comm,
                     NULL));
    OK(cuda.cuStreamSynchronize(NULL));
    expect_everywhere(team, SMALL, sum_of_ranks(team));
}

// The driver hands out the same memory again, for communicators and for buffers.
void new_communicators(struct team *team) {
    for (int turn = 0; turn < 3; turn++) {
        ncclComm_t children[MAX_RANKS] = {0};
        OK(ncclGroupStart());
        EACH_MEMBER(team)
            OK(ncclCommSplit(member->comm, 0, -member->rank, &children[member - team->members],
                             NULL));
        OK(ncclGroupEnd());
        OK(ncclGroupStart());
        EACH_MEMBER(team)
            OK(ncclCommFinalize(member->comm));
        OK(ncclGroupEnd());
        EACH_MEMBER(team) {
            OK(ncclCommDestroy(member->comm));
            member->comm = children[member - team->members];
        }
        team_reserve(team, team->members->memory_bytes + 1);
        for (size_t count = SMALL; count <= LARGE; count += LARGE - SMALL) {
            fill_with_rank(team, count);
            sum_in_place(team, count);
            expect_everywhere(team, count, sum_of_ranks(team));
        }
    }
    EACH_MEMBER(team)
        OK(ncclCommDestroy(member->comm));
    team_connect(team); // in rank order again
}
