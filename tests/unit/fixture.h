// A small ring, and short ways to record into it.
#pragma once

#include "record.h"
#include "snapshot.h"
#include "testing.h"

enum {
    HISTORY = 64,
    COMM_SLOTS = 4,
    PROXY_SLOTS = 16,
};

struct fixture {
    char folder[PATH_MAX], path[PATH_MAX];
    struct hg_ring ring;
    struct hg_comm *comm;
    struct hg_snapshot snapshot;
    struct hg_detail detail;
};

int fixture_set_up(void **state);
int fixture_tear_down(void **state);
#define RING_TEST(function)                                                                        \
    cmocka_unit_test_setup_teardown(function, fixture_set_up, fixture_tear_down)

// Replaces the fixture's snapshot and detail.
void take_snapshot(struct fixture *f);

struct hg_op all_reduce(uint64_t count);
struct hg_op transfer(enum hg_kind kind, int peer, uint64_t count);

hg_ref issue(struct fixture *f, struct hg_comm *comm, struct hg_op op);
void issue_and_complete(struct fixture *f, struct hg_comm *comm, struct hg_op op);
uint32_t add_site(struct fixture *f, uint32_t line);
