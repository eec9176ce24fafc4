// Describes each kind of event as NCCL 2.28 does. An event starts if `mask` asks for it or for one
// of its descendants; otherwise its handle is NULL.
#pragma once

#include "algorithms/program.h"
#include "profiler/plugin.h"

void *event_start_group_api(struct profiler *profiler, int mask, int depth);
// CollApi or P2pApi.
void *event_start_call(struct profiler *profiler, int mask, void *group_api,
                       const struct operation *operation);
void *event_start_group(struct profiler *profiler, int mask);
void *event_start_coll(struct profiler *profiler, int mask, void *call, void *group,
                       const struct operation *operation, const struct program *program,
                       uint64_t sequence);
void *event_start_p2p(struct profiler *profiler, int mask, void *call, void *group,
                      const struct operation *operation);
void *event_start_proxy_op(struct profiler *profiler, int mask, void *task,
                           struct profiler_proxy_op details);
void *event_start_proxy_step(struct profiler *profiler, int mask, void *proxy_op, int step);
