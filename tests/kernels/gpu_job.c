// Usage: gpu_job LAYOUT SCENARIO...
#include "scenarios.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void fill_with_rank(struct team *team, size_t count) {
    int *values = malloc(count * sizeof *values);
    CHECK(values);
    team_reserve(team, count * sizeof *values);
    EACH_MEMBER(team) {
        for (size_t i = 0; i < count; i++)
            values[i] = member->rank + 1;
        member_write(member, 0, values, count * sizeof *values);
    }
    free(values);
}

void sum_in_place(struct team *team, size_t count) {
    OK(ncclGroupStart());
    EACH_MEMBER(team)
        OK(ncclAllReduce(member->memory, member->memory, count, ncclInt32, ncclSum, member->comm,
                         member->stream));
    OK(ncclGroupEnd());
}

void expect_everywhere(struct team *team, size_t count, int value) {
    int *values = malloc(count * sizeof *values);
    CHECK(values);
    EACH_MEMBER(team) {
        member_read(member, 0, values, count * sizeof *values);
        for (size_t i = 0; i < count; i++)
            CHECK(values[i] == value);
    }
    free(values);
}

bool error_has(const char *text) {
    return strstr(ncclGetLastError(NULL), text) != NULL;
}

ncclResult_t await_error(const struct member *member) {
    ncclResult_t error = ncclSuccess;
    for (; error == ncclSuccess; usleep(1000))
        OK(ncclCommGetAsyncError(member->comm, &error));
    return error;
}

static char **names;

static void run_all(struct team *team) {
#define NAMED(function) {#function, function},
    static const struct {
        const char *name;
        void (*run)(struct team *team);
    } known[] = {SCENARIOS(NAMED)};
    for (char **name = names; *name; name++) {
        size_t i = 0;
        while (strcmp(known[i].name, *name) != 0)
            CHECK(++i < sizeof known / sizeof *known);
        known[i].run(team);
    }
}

int main(int argc, char **argv) {
    CHECK(argc > 2);
    names = argv + 2;
    return team_run(argv[1], run_all);
}
