// What `gpu_job` can run. Each fails the process unless all is as it should be.
#pragma once

#include "team.h"

// results.c
void every_type(struct team *team);
void some_types(struct team *team);
void large_buffers(struct team *team);
void same_bits(struct team *team);
void messages(struct team *team);

// ordering.c
void graphs(struct team *team);
void changing_streams(struct team *team);
void ungrouped_calls(struct team *team);
void new_communicators(struct team *team);

// faults.c
void mismatch(struct team *team);
void message_mismatch(struct team *team);
void replay_mismatch(struct team *team);
void late_mismatch(struct team *team);
void aborts(struct team *team);
void lost_peer(struct team *team);
void bad_buffers(struct team *team);
void stall(struct team *team);

// Fills `count` integers at the start of each member's memory with its rank + 1.
void fill_with_rank(struct team *team, size_t count);
void sum_in_place(struct team *team, size_t count);
void expect_everywhere(struct team *team, size_t count, int value);

static inline int sum_of_ranks(const struct team *team) {
    return team->size * (team->size + 1) / 2;
}
