// A timeline on the job's clock: each rank is a process, and its communicators and channels are
// tracks.
#include "render.h"

#include "diagnose/describe.h"
#include "phrases.h"
#include "signature.h"
#include "support/safe_text.h"
#include "trace_track.h"

#include <inttypes.h>

enum {
    MAX_RANKS = 32,
    BUDGET = 16384, // operations in all, and as many transfers
    MIN_PER_RANK = 16,
    AROUND_ORIGIN = 8,
};

#define LONGEST_US (UINT64_C(1) << 50) // viewers hold nanoseconds in 64 bits

// What is kept of one rank.
struct strip {
    const struct hg_rank *rank;
    const struct hg_rank_status *status;
    hg_ops ops;
    hg_proxy_ops transfers;
    HG_ARRAY(struct hg_words) sites; // those of `ops`
};

struct timeline {
    const struct hg_scene *scene;
    struct hg_trace trace;
    HG_ARRAY(struct strip) strips;
    struct hg_map group_names;
    uint64_t start_us, end_us; // on the job's clock
    size_t trimmed, crowded;   // records left out as too old, and for lack of a lane
};

static const struct hg_member *own_member(const struct hg_rank *rank, uint32_t comm) {
    const struct hg_member *member = hg_member_of(rank->evidence, comm);
    return member && member->rank == rank ? member : NULL;
}

// How far it lies from where the leading finding's collectives went wrong.
static uint64_t distance_from_origin(const struct hg_report *report, const struct hg_member *member,
                                     const struct hg_op *op) {
    const struct hg_finding *finding = report->findings.count ? report->findings.items[0] : NULL;
    if (!finding || !finding->group || finding->group != member->group ||
        !hg_moves_data(finding->op.kind) || !hg_moves_data(op->kind) || hg_is_p2p(op->kind) ||
        hg_is_p2p(finding->op.kind))
        return UINT64_MAX;
    uint64_t origin = finding->origin_seq ? finding->origin_seq : finding->op.seq;
    return HG_MAX(origin, op->seq) - HG_MIN(origin, op->seq);
}

static void widen(struct timeline *line, const struct hg_rank *rank, uint64_t own_time_us) {
    if (!own_time_us)
        return;
    line->start_us = HG_MIN(line->start_us, hg_job_time(rank, own_time_us));
    line->end_us = HG_MAX(line->end_us, hg_job_time(rank, own_time_us));
}

// The latest up to the one that it is in, a few of those queued behind that, and the origin's.
static void keep_ops(struct timeline *line, struct strip *strip, const struct hg_detail *detail,
                     size_t most) {
    const hg_ops *ops =
        detail->history.count ? &detail->history : &strip->rank->evidence->snapshot.pending;
    size_t now = ops->count;
    while (strip->status->member && now && ops->items[now - 1].id > strip->status->op.id)
        now--;
    for (size_t i = 0; i < ops->count; i++) {
        const struct hg_op *op = &ops->items[i];
        const struct hg_member *member = own_member(strip->rank, op->comm);
        if (!member || !op->called_us)
            continue;
        bool recent = i + most >= now && i < now + most / 4;
        if (!recent && distance_from_origin(line->scene->report, member, op) > AROUND_ORIGIN) {
            line->trimmed++;
            continue;
        }
        const struct hg_site *site = op->site ? hg_detail_site(detail, op->site) : NULL;
        *ADD(strip->ops) = *op;
        *ADD(strip->sites) = site ? hg_say_site(site) : (struct hg_words){""};
        widen(line, strip->rank, op->called_us);
        widen(line, strip->rank, HG_MAX(op->started_us, op->ended_us));
    }
}

static void keep_transfer(struct timeline *line, struct strip *strip,
                          const struct hg_proxy_op *proxy, bool has_room) {
    const struct hg_member *member = hg_member_of(strip->rank->evidence, proxy->comm);
    if ((member && member->rank != strip->rank) || !proxy->stage_us[HG_STAGE_CREATE])
        return;
    line->trimmed += !has_room;
    if (!has_room)
        return;
    *ADD(strip->transfers) = *proxy;
    widen(line, strip->rank, proxy->stage_us[HG_STAGE_CREATE]);
    widen(line, strip->rank, hg_transfer_progress_us(proxy));
}

static void keep_rank(struct timeline *line, int number, size_t most) {
    const struct hg_rank *rank = &line->scene->job->ranks[number];
    struct strip *strip = ADD(line->strips);
    *strip = (struct strip){rank, &line->scene->report->statuses[number]};
    if (!rank->evidence)
        return;
    enum hg_depth depth = rank->evidence->depth;
    const struct hg_detail *detail = hg_evidence_detail(rank->evidence, HG_HISTORY);
    const hg_proxy_ops *past = &detail->proxy_history, *open = &rank->evidence->snapshot.proxy;
    keep_ops(line, strip, detail, most);
    for (size_t i = 0; i < past->count; i++)
        if (past->items[i].finished)
            keep_transfer(line, strip, &past->items[i], i + most >= past->count);
    for (size_t i = 0; i < open->count; i++)
        if (!open->items[i].finished)
            keep_transfer(line, strip, &open->items[i], i < most);
    if (rank->evidence->sees.ages)
        widen(line, rank, hg_last_seen_us(rank->evidence));
    hg_close_detail(rank->evidence, depth);
}

static uint64_t length_of(const struct timeline *line) {
    return HG_MIN(line->end_us - line->start_us, LONGEST_US);
}

static uint64_t moment(const struct timeline *line, const struct hg_rank *rank,
                       uint64_t own_time_us) {
    uint64_t since = own_time_us ? hg_elapsed(line->start_us, hg_job_time(rank, own_time_us)) : 0;
    return HG_MIN(since, length_of(line) - 1);
}

// What a rank left unfinished runs to here.
static uint64_t end_of(const struct timeline *line, const struct strip *strip) {
    const struct hg_evidence *evidence = strip->rank->evidence;
    if (strip->status->state >= HG_RANK_OUTSIDE || (evidence && !evidence->sees.ages))
        return length_of(line);
    return evidence ? moment(line, strip->rank, hg_last_seen_us(evidence)) : 0;
}

static const char *group_name(struct timeline *line, const struct hg_group *group) {
    char *name = hg_map_get(&line->group_names, (uintptr_t)group);
    if (!name)
        hg_map_put(&line->group_names, (uintptr_t)group,
                   name = hg_format("%s", hg_say_group(group).text));
    return name;
}

static struct json_object *describe_op(const struct hg_op *op, const char *site,
                                       uint64_t called_at) {
    struct json_object *json = hg_new_object();
    hg_put_text(json, "state", hg_op_state_name(op));
    hg_put_number(json, "called_at_us", (int64_t)called_at);
    if (hg_say_arguments(op).text[0])
        hg_put_text(json, "arguments", hg_say_arguments(op).text);
    if (site[0])
        hg_put_text(json, "site", site);
    if (op->algorithm) {
        hg_put_text(json, "algorithm", hg_name(&hg_algorithms, op->algorithm));
        hg_put_text(json, "protocol", hg_name(&hg_protocols, op->protocol));
    }
    if (op->result)
        hg_put_text(json, "result", hg_name(&hg_results, op->result));
    return json;
}

static const char *mark_of(const struct timeline *line, const struct strip *strip,
                           const struct hg_member *member, const struct hg_op *op) {
    const struct hg_rank_status *status = strip->status;
    const struct hg_report *report = line->scene->report;
    if (report->verdict == HG_MISMATCH && distance_from_origin(report, member, op) == 0)
        return "DIVERGES ";
    bool stuck = status->state == HG_RANK_WAITING || status->state == HG_RANK_QUEUED;
    return stuck && status->op.id == op->id ? "STUCK " : "";
}

static void draw_op(struct timeline *line, const struct strip *strip, size_t index) {
    const struct hg_op *op = &strip->ops.items[index];
    const struct hg_member *member = own_member(strip->rank, op->comm);
    uint64_t times[] = {op->called_us, op->enqueued_us, op->started_us}, latest = 0;
    for (size_t state = 0; state < HG_COUNT(times); state++)
        if (times[state])
            latest = times[state] = HG_MAX(latest, moment(line, strip->rank, times[state]) + 1);
    struct hg_words name =
        hg_words("%s%s", mark_of(line, strip, member, op), hg_say_op(member, op).text);
    struct hg_slice slice = {"operation", name.text, times[HG_CALLED] - 1,
                             hg_op_is_over(op)
                                 ? HG_MAX(latest - 1, moment(line, strip->rank, op->ended_us))
                                 : end_of(line, strip)};
    int thread = hg_trace_place(&line->trace, group_name(line, member->group), &slice,
                                times[HG_STARTED] ? times[HG_STARTED] - 1 : slice.to);
    line->crowded += !thread;
    if (!thread)
        return;
    slice.arguments = describe_op(op, strip->sites.items[index].text, times[HG_CALLED] - 1);
    hg_trace_slice(&line->trace, thread, slice);
    for (size_t state = 0; state < HG_COUNT(times); state++) {
        uint64_t until = slice.to;
        for (size_t later = HG_COUNT(times); --later > state;)
            until = times[later] ? times[later] - 1 : until;
        if (times[state])
            hg_trace_child(&line->trace, thread, &slice, hg_name(&hg_states, state),
                           times[state] - 1, until);
    }
}

// A record holds only each stage's latest progress, so a stage's slice ends at that.
static void draw_transfer(struct timeline *line, const struct strip *strip,
                          const struct hg_proxy_op *proxy) {
    const struct hg_rank *rank = strip->rank;
    const struct hg_member *member = hg_member_of(rank->evidence, proxy->comm);
    const struct hg_op *op = strip->ops.count
                                 ? bsearch(&(struct hg_op){.id = proxy->op}, strip->ops.items,
                                           strip->ops.count, sizeof *op, hg_compare_op_ids)
                                 : NULL;
    struct hg_words name = hg_words("%s%s%s", proxy->is_send ? "send" : "receive",
                                    op ? " for " : "", op ? hg_say_op_name(op).text : "");
    uint64_t progress = moment(line, rank, hg_transfer_progress_us(proxy));
    struct hg_slice slice = {"transfer", name.text,
                             moment(line, rank, proxy->stage_us[HG_STAGE_CREATE]),
                             proxy->finished ? progress : end_of(line, strip)};
    int thread = hg_trace_place(
        &line->trace,
        hg_words("channel %d %s", proxy->channel, hg_say_transfer_peer(member, proxy).text).text,
        &slice, proxy->stage_us[HG_STAGE_POST] ? progress : slice.to);
    line->crowded += !thread;
    if (!thread)
        return;
    slice.arguments = hg_new_object();
    for (int stage = 0; stage < HG_STAGES; stage++)
        hg_put_number(slice.arguments, hg_name(&hg_stages, stage), proxy->steps_at[stage]);
    hg_trace_slice(&line->trace, thread, slice);
    uint64_t from = slice.from;
    for (int stage = HG_STAGE_POST; stage < HG_STAGES; stage++) {
        uint64_t until = HG_MAX(from, moment(line, rank, proxy->stage_us[stage]));
        hg_trace_child(&line->trace, thread, &slice,
                       hg_words("%s %u/%u", hg_name(&hg_stages, stage), proxy->steps_at[stage],
                                proxy->steps_at[HG_STAGE_CREATE])
                           .text,
                       from, until);
        from = until;
    }
    if (!proxy->finished)
        hg_trace_child(&line->trace, thread, &slice,
                       hg_words("waits for %s", hg_transfer_awaits(proxy)).text, from, slice.to);
}

static void draw_alone(struct timeline *line, const char *track, struct hg_slice slice) {
    int thread = hg_trace_place(&line->trace, track, &slice, slice.from);
    if (thread)
        hg_trace_slice(&line->trace, thread, slice);
    else
        json_object_put(slice.arguments);
}

static struct json_object *describe_finding(const struct hg_finding *finding) {
    struct json_object *json = hg_new_object();
    hg_put_text(json, "kind", hg_name(&hg_verdicts, finding->kind));
    hg_put_text(json, "confidence", hg_name(&hg_confidences, finding->confidence));
    hg_put_text(json, "next", finding->action);
    return json;
}

// From when the rank came into the state that it ends in.
static void draw_status(struct timeline *line, const struct strip *strip) {
    const struct hg_rank_status *status = strip->status;
    const struct hg_evidence *evidence = strip->rank->evidence;
    uint64_t from = end_of(line, strip);
    if (evidence && (status->state >= HG_RANK_OUTSIDE || !evidence->sees.ages))
        from = moment(line, strip->rank,
                      status->member ? HG_MAX(status->op.called_us, status->op.started_us)
                                     : evidence->snapshot.process.progress_us);
    struct hg_words state = hg_say_status(strip->rank, status);
    if (status->cause)
        state = hg_words("CAUSE: %s (%s)", status->cause->summary, state.text);
    draw_alone(line, "state",
               (struct hg_slice){status->cause ? "cause" : "state", state.text, from,
                                 length_of(line),
                                 status->cause ? describe_finding(status->cause) : NULL});
}

static void draw_rank(struct timeline *line, const struct strip *strip) {
    const struct hg_rank *rank = strip->rank;
    bool placed = rank->evidence && hg_process_of(rank)->host[0];
    hg_trace_begin_process(
        &line->trace, hg_words("%srank %d%s%s", strip->status->cause ? "CAUSE " : "", rank->number,
                               placed ? " on " : "", placed ? hg_say_host(rank).text : "")
                          .text);
    draw_status(line, strip);
    for (size_t i = 0; i < strip->ops.count; i++)
        draw_op(line, strip, i);
    HG_EACH(proxy, strip->transfers)
        draw_transfer(line, strip, proxy);
    hg_trace_end_process(&line->trace);
}

static void draw_verdict(struct timeline *line, const hg_strings *notes) {
    const struct hg_report *report = line->scene->report;
    hg_trace_begin_process(&line->trace, "Hangar");
    if (!report->findings.count)
        draw_alone(line, "verdict",
                   (struct hg_slice){"verdict", "OK: " HG_HEALTHY_SUMMARY, 0, length_of(line)});
    HG_EACH(finding, report->findings)
        draw_alone(
            line, "verdict",
            (struct hg_slice){
                "verdict",
                hg_words("%s: %s", hg_headline_word((*finding)->kind), (*finding)->summary).text, 0,
                length_of(line), describe_finding(*finding)});
    HG_EACH(note, *notes)
        draw_alone(line, "notes", (struct hg_slice){"note", *note, 0, length_of(line)});
    hg_trace_end_process(&line->trace);
}

// Culprits come first, with or without evidence.
static hg_ranks keep_ranks(struct timeline *line) {
    const struct hg_scene *scene = line->scene;
    hg_ranks kept = hg_sample_ranks(scene, MAX_RANKS);
    size_t most = HG_MAX(BUDGET / HG_MAX(kept.count, 1), MIN_PER_RANK), unseen = 0;
    HG_EACH(rank, *(scene->chosen ? scene->chosen : &scene->report->culprits)) {
        if (!scene->job->ranks[*rank].evidence && (scene->chosen || unseen++ < MAX_RANKS / 4))
            *ADD(kept) = *rank;
    }
    hg_ranks_tidy(&kept);
    for (int blamed = 1; blamed >= 0; blamed--) {
        HG_EACH(rank, kept) {
            if ((scene->report->statuses[*rank].cause != NULL) == blamed)
                keep_rank(line, *rank, most);
        }
    }
    return kept;
}

// Evidence with no ages ends as its last operation begins, which would leave that no length.
static void settle_span(struct timeline *line, hg_strings *notes) {
    bool aged = true, tied = true;
    const struct hg_rank *first = NULL;
    HG_EACH(strip, line->strips) {
        if (!strip->rank->evidence)
            continue;
        first = first ? first : strip->rank;
        aged &= strip->rank->evidence->sees.ages;
        tied &= hg_process_of(strip->rank)->host[0] &&
                hg_clock_doubt_us(first, strip->rank) < HG_CLOCK_SLACK_US;
    }
    if (line->start_us > line->end_us) {
        hg_add_line(notes,
                    "This evidence has no times, so the trace shows only each rank's state.");
        line->start_us = 0;
        line->end_us = HG_SECOND;
        return;
    }
    line->start_us = HG_MIN(line->start_us, UINT64_MAX - 2 * LONGEST_US);
    line->end_us =
        line->start_us + length_of(line) + (aged ? 1 : HG_MAX(length_of(line) / 10, HG_MS));
    if (!aged)
        hg_add_line(notes, "This evidence does not say how long ranks waited, so the trace's end "
                           "is arbitrary.");
    if (!tied)
        hg_add_line(notes, "The trace's clocks could not be aligned: each rank keeps its host's.");
}

// In full, so that it can be edited and given to --ranks.
static void note_sample(const struct hg_scene *scene, const hg_ranks *kept, hg_strings *notes) {
    struct hg_words list = {""};
    HG_EACH(rank, *kept)
        list = hg_words("%s%s%d", list.text, list.text[0] ? "," : "", *rank);
    hg_add_line(notes, "The trace has %zu of %d ranks, and --ranks chooses others: %s", kept->count,
                scene->job->rank_count, list.text);
}

static void write_summary(const struct timeline *line, const hg_ranks *kept,
                          const hg_strings *notes) {
    struct json_object *json = hg_new_object(), *ranks = hg_put_array(json, "ranks");
    HG_EACH(rank, *kept)
        hg_put_number(ranks, NULL, *rank);
    hg_put_text(json, "verdict", hg_name(&hg_verdicts, line->scene->report->verdict));
    hg_put(json, "start_us", json_object_new_uint64(line->start_us));
    hg_put_strings(json, "notes", notes);
    fprintf(line->trace.out, "\n],\"otherData\":%s}\n", hg_json_line(json));
    json_object_put(json);
}

void hg_render_trace(FILE *out, const struct hg_scene *scene, hg_strings *notes) {
    struct timeline line = {scene, {out}, .start_us = UINT64_MAX};
    hg_ranks kept = keep_ranks(&line);
    settle_span(&line, notes);
    if (!scene->chosen && scene->job->ranks_with_evidence > MAX_RANKS)
        note_sample(scene, &kept, notes);
    if (line.trimmed)
        hg_add_line(notes,
                    "The trace leaves out %zu older or deeply queued records. With fewer --ranks, "
                    "each keeps more.",
                    line.trimmed);
    fputs("{\"traceEvents\":[", out);
    draw_verdict(&line, notes);
    HG_EACH(strip, line.strips) {
        draw_rank(&line, strip);
        free(strip->ops.items);
        free(strip->sites.items);
        free(strip->transfers.items);
    }
    if (line.crowded)
        hg_add_line(notes, "The trace leaves out %zu records that overlap %d others on a track.",
                    line.crowded, HG_MAX_LANES);
    write_summary(&line, &kept, notes);
    for (size_t i = 0; i < line.group_names.capacity; i++)
        free(line.group_names.entries[i].value);
    hg_map_free(&line.group_names);
    free(line.strips.items);
    free(kept.items);
}
