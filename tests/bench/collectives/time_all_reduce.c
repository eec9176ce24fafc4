// Usage: time_all_reduce LAYOUT BYTES CALLS SAMPLES [graph]
// Prints, for each sample, the microseconds of one all-reduce and of one copy of as many bytes as
// its ranks' inputs hold. Each is the time of CALLS of them and a wait, over CALLS.
#include "team.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static size_t bytes;
static int calls, samples;
static bool in_graph;

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void all_reduce(const struct team *team) {
    for (int call = 0; call < calls; call++) {
        OK(ncclGroupStart());
        for (const struct member *member = team->members; member < team->members + team->count;
             member++)
            OK(ncclAllReduce(member->memory, member->memory + bytes, bytes / sizeof(float),
                             ncclFloat32, ncclSum, member->comm, member->stream));
        OK(ncclGroupEnd());
    }
}

static float input(int rank, size_t index) {
    return (float)((index * 2654435761U >> 7) % 4093 + rank);
}

static void fill(struct team *team, float *values) {
    team_reserve(team, 2 * bytes);
    EACH_MEMBER(team) {
        for (size_t i = 0; i < bytes / sizeof *values; i++)
            values[i] = input(member->rank, i);
        member_write(member, 0, values, bytes);
    }
}

static void check(struct team *team, float *values) {
    EACH_MEMBER(team) {
        member_read(member, bytes, values, bytes);
        for (size_t i = 0; i < bytes / sizeof *values; i++)
            CHECK(values[i] == (input(0, i) + input(team->size - 1, i)) * (float)team->size / 2);
    }
}

static double time_copies(struct team *team) {
    double start_us = now_us();
    for (int call = 0; call < calls; call++)
        EACH_MEMBER(team)
            OK(cuda.cuMemcpyAsync(member->memory + bytes, member->memory, bytes,
                                  team->members->stream));
    team_synchronize(team);
    return (now_us() - start_us) / calls;
}

static void measure(struct team *team) {
    float *values = malloc(bytes);
    void *graph = NULL;
    CHECK(values);
    fill(team, values);
    if (in_graph) {
        OK(cuda.cuStreamBeginCapture_v2(team->members->stream, CAPTURE_MODE_THREAD_LOCAL));
        all_reduce(team);
        graph = member_end_capture(team->members);
    }
    // The first sample warms up.
    for (int sample = -1; sample < samples; sample++) {
        double copy_us = time_copies(team);
        team_barrier();
        double start_us = now_us();
        if (graph)
            OK(cuda.cuGraphLaunch(graph, team->members->stream));
        else
            all_reduce(team);
        team_synchronize(team);
        team_barrier();
        if (sample >= 0 && team->members->rank == 0)
            printf("%f %f\n", (now_us() - start_us) / calls, copy_us);
    }
    check(team, values);
    if (graph)
        OK(cuda.cuGraphExecDestroy(graph));
    free(values);
}

int main(int argc, char **argv) {
    CHECK(argc >= 5);
    bytes = strtoull(argv[2], NULL, 10);
    calls = atoi(argv[3]);
    samples = atoi(argv[4]);
    in_graph = argc > 5;
    return team_run(argv[1], measure);
}
