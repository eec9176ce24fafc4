// Writes Chrome trace events. Slices on a track must nest, so overlapping ones get lanes.
#pragma once

#include "render/json_out.h"

#include <stdio.h>

enum {
    HG_MAX_LANES = 16
};

// Times are microseconds from the trace's start.
struct hg_trace {
    FILE *out;
    size_t events;
    int process, threads; // the present one, and how many tracks have been named
    struct hg_map tracks; // of the present process
};

struct hg_slice {
    const char *category, *name;
    uint64_t from, to;
    struct json_object *arguments; // given away; may be NULL
};

void hg_trace_begin_process(struct hg_trace *trace, const char *name);
void hg_trace_end_process(struct hg_trace *trace);

// Finds the slice a lane of the track of that name, and returns its thread, or 0 if all lanes are
// taken. Its start may be put off as far as `latest_from`, to follow the slice that it was queued
// behind.
int hg_trace_place(struct hg_trace *trace, const char *name, struct hg_slice *slice,
                   uint64_t latest_from);
void hg_trace_slice(struct hg_trace *trace, int thread, struct hg_slice slice);
// The part of it that lies within `parent`, if any.
void hg_trace_child(struct hg_trace *trace, int thread, const struct hg_slice *parent,
                    const char *name, uint64_t from, uint64_t to);
