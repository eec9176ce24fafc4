#include "fixture.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

int fixture_set_up(void **state) {
    struct fixture *f = *state = calloc(1, sizeof *f);
    struct hg_ring_shape shape = {HISTORY, PROXY_SLOTS, COMM_SLOTS, 32, 8, 1024};
    struct hg_error error;
    const char *base = getenv("TMPDIR");
    assert_non_null(f);
    snprintf(f->path, sizeof f->path, "%s/hangar-unit-XXXXXX", base ? base : "/tmp");
    assert_non_null(mkdtemp(f->path));
    assert_non_null(realpath(f->path, f->folder));
    snprintf(f->path, sizeof f->path, "%s/own.ring", f->folder);
    assert_true(hg_ring_create(&f->ring, f->path, &shape, &error));
    hg_ring_publish(&f->ring);
    f->comm = hg_record_comm(&f->ring, &(struct hg_comm){.id = 77, .size = 4, .phase = HG_READY});
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

int fixture_tear_down(void **state) {
    struct fixture *f = *state;
    hg_snapshot_free(&f->snapshot);
    hg_detail_free(&f->detail);
    hg_ring_close(&f->ring);
    int result = nftw(f->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(f);
    return result;
}

void take_snapshot(struct fixture *f) {
    hg_snapshot_free(&f->snapshot);
    hg_detail_free(&f->detail);
    assert_true(hg_snapshot_take(&f->ring, hg_ring_now(&f->ring), &f->snapshot, &f->detail));
}

struct hg_op all_reduce(uint64_t count) {
    struct hg_op op = transfer(HG_ALL_REDUCE, -1, count);
    op.reduction = HG_SUM;
    return op;
}

struct hg_op transfer(enum hg_kind kind, int peer, uint64_t count) {
    return (struct hg_op){.kind = kind, .count = count, .type = HG_FLOAT32, .peer = peer};
}

hg_ref issue(struct fixture *f, struct hg_comm *comm, struct hg_op op) {
    op.called_us = hg_ring_now(&f->ring);
    return hg_record_op(&f->ring, comm, &op);
}

void issue_and_complete(struct fixture *f, struct hg_comm *comm, struct hg_op op) {
    hg_ref ref = issue(f, comm, op);
    hg_record_state(&f->ring, ref, HG_COMPLETED, hg_ring_now(&f->ring));
}

uint32_t add_site(struct fixture *f, uint32_t line) {
    struct hg_site site = {.line = line, .file = "/job/train.py", .function = "step"};
    return hg_record_site(&f->ring, line, &site);
}
