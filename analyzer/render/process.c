// `hangar show`: one process as its dump has it. Ranks here are a communicator's own.
#include "render.h"

#include "phrases.h"
#include "support/json.h"
#include "support/safe_text.h"
#include "wrong_result.h"

#include <inttypes.h>

static void heading(FILE *out, const char *title) {
    fprintf(out, "\n%s\n", title);
}

static struct hg_words ago(const struct hg_evidence *evidence, uint64_t time_us) {
    return time_us ? hg_words("%s ago",
                              hg_say_duration(hg_elapsed(time_us, evidence->snapshot.time_us)).text)
                   : hg_words("-");
}

static void print_identity(FILE *out, const struct hg_evidence *evidence) {
    const struct hg_snapshot *snapshot = &evidence->snapshot;
    const struct hg_process *process = &snapshot->process;
    struct hg_words fate = hg_words("%s", hg_name(&hg_fates, process->fate));
    if (process->signal)
        fate = hg_words("%s of %s", fate.text, hg_say_signal(process->signal).text);
    else if (process->exit_status >= 0)
        fate = hg_words("%s with status %d", fate.text, process->exit_status);
    hg_print_safe_line(out, "%s  %s  pid %d (%s)  %s",
                       process->rank < 0 ? "no launcher rank"
                                         : hg_words("rank %d", process->rank).text,
                       process->host, process->pid, process->name, fate.text);
    hg_print_safe_line(
        out, "dumped %s (trigger: %s); last progress %s", hg_say_date(snapshot->time_us).text,
        hg_name(&hg_triggers, snapshot->trigger), ago(evidence, process->progress_us).text);
    hg_print_safe_line(out, "library %s, version %d; %s",
                       process->library[0] ? process->library : "unknown", process->library_version,
                       process->plugin_version
                           ? hg_words("profiler interface v%d", process->plugin_version).text
                           : "no profiler events");
}

static void print_comms(FILE *out, const struct hg_snapshot *snapshot) {
    heading(out, "Communicators");
    hg_print_safe_line(out, "  %-4s %-16s %-11s %-6s %-12s %s", "comm", "id", "rank", "device",
                       "phase", "collectives");
    HG_EACH(comm, snapshot->comms) {
        hg_print_safe_line(out, "  %-4u %016" PRIx64 " %-11s %-6d %-12s %-11" PRIu64 " %s %s",
                           comm->number, hg_comm_key(comm),
                           comm->size < 0 ? "-" : hg_words("%d of %d", comm->rank, comm->size).text,
                           comm->device, hg_name(&hg_phases, comm->phase), comm->collectives.issued,
                           comm->name, comm->error ? hg_name(&hg_results, comm->error) : "");
    }
}

static void print_verification(FILE *out, const struct hg_evidence *evidence) {
    const struct hg_verification *counts = &evidence->snapshot.verification;
    if (!counts->every)
        return;
    heading(out, hg_words("Verification (one operation in %" PRIu64 ": %" PRIu64
                          " compared, %" PRIu64 " wrong, %" PRIu64 " skipped)",
                          counts->every, counts->compared, counts->wrong, counts->skipped)
                     .text);
    HG_EACH(wrong, evidence->snapshot.wrong_results) {
        struct hg_op op = hg_op_of_wrong_result(wrong);
        const struct hg_site *site = hg_detail_site(&evidence->detail, op.site);
        char text[HG_WRONG_ELEMENT_TEXT];
        hg_print_safe_line(out, "  corruption in %s on comm %u, %s  %s", hg_say_op_name(&op).text,
                           op.comm, hg_say_arguments(&op).text, site ? hg_say_site(site).text : "");
        hg_print_safe_line(out, "    %s", hg_say_wrong_element(wrong, text));
    }
}

static void print_op(FILE *out, const struct hg_evidence *evidence, const struct hg_op *op) {
    const struct hg_site *site = hg_detail_site(&evidence->detail, op->site);
    struct hg_words name = hg_say_op_name(op), extra = {""};
    if (hg_is_p2p(op->kind))
        name = hg_words("%s %s %d", name.text, hg_kind_has(op->kind, HG_OUTGOING) ? "to" : "from",
                        op->peer);
    if (op->algorithm)
        extra = hg_words("%s/%s  ", hg_name(&hg_algorithms, op->algorithm),
                         hg_name(&hg_protocols, op->protocol));
    if (op->graph)
        extra = hg_words("%sgraph %u  ", extra.text, op->graph);
    if (op->outcome)
        extra = hg_words("%s%s %s  ", extra.text, hg_name(&hg_outcomes, op->outcome),
                         op->result ? hg_name(&hg_results, op->result) : "");
    hg_print_safe_line(out, "  %-6" PRIu64 " %-4u %-20s %-24s %-9s %-11s %s%s", op->id, op->comm,
                       name.text, hg_say_arguments(op).text, hg_name(&hg_states, op->state),
                       ago(evidence, op->called_us).text, extra.text,
                       site ? hg_say_site(site).text : "");
}

static void print_ops(FILE *out, const struct hg_evidence *evidence, size_t most) {
    const hg_ops *ops =
        evidence->detail.history.count ? &evidence->detail.history : &evidence->snapshot.pending;
    size_t first = ops->count - HG_MIN(most, ops->count);
    heading(out, hg_words("Operations (%zu kept of %" PRIu64 ")", ops->count,
                          HG_MAX(evidence->snapshot.process.operations, ops->count))
                     .text);
    hg_print_safe_line(out, "  %-6s %-4s %-20s %-24s %-9s %s", "id", "comm", "operation",
                       "arguments", "state", "called");
    HG_EACH(op, evidence->snapshot.pending) {
        if (first < ops->count ? op->id < ops->items[first].id : true)
            print_op(out, evidence, op);
    }
    for (size_t i = first; i < ops->count; i++)
        print_op(out, evidence, &ops->items[i]);
}

static void print_proxy(FILE *out, const struct hg_evidence *evidence) {
    heading(out, hg_words("Proxy operations (%zu under way)", evidence->snapshot.proxy.count).text);
    if (evidence->snapshot.proxy.count)
        hg_print_safe_line(out, "  %-6s %-7s %-11s %6s %6s %6s %6s %6s  %-13s %s", "op", "channel",
                           "peer", "steps", "post", "recv", "send", "done", "last progress",
                           "waits for");
    HG_EACH(proxy, evidence->snapshot.proxy) {
        const uint32_t *at = proxy->steps_at;
        hg_print_safe_line(
            out, "  %-6" PRIu64 " %-7d %-11s %6u %6u %6u %6u %6u  %-13s %s", proxy->op,
            proxy->channel, hg_words("%s %d", proxy->is_send ? "to" : "from", proxy->peer).text,
            at[HG_STAGE_CREATE], at[HG_STAGE_POST], at[HG_STAGE_RECV], at[HG_STAGE_SEND],
            at[HG_STAGE_DONE], ago(evidence, hg_transfer_progress_us(proxy)).text,
            hg_transfer_awaits(proxy));
    }
}

static void print_gap(FILE *out, struct json_object *frame) {
    if (hg_json_number(frame, "omitted"))
        hg_print_safe_line(out, "    (%" PRIu64 " frames left out)",
                           hg_json_number(frame, "omitted"));
}

static void print_task(FILE *out, const char *kind, const char *id_key, struct json_object *task) {
    hg_print_safe_line(out, "  %s %" PRIu64 " (%s)  state %s %s  CPU %s", kind,
                       hg_json_number(task, id_key), hg_json_text(task, "name"),
                       hg_json_text(task, "state"), hg_json_text(task, "wchan"),
                       hg_say_duration(hg_json_number(task, "cpu_us")).text);
    HG_EACH_JSON(frame, hg_json_get(task, "python")) {
        print_gap(out, frame);
        hg_print_safe_line(out, "    %s:%" PRIu64 " in %s", hg_json_text(frame, "file"),
                           hg_json_number(frame, "line"), hg_json_text(frame, "function"));
    }
    HG_EACH_JSON(frame, hg_json_get(task, "native")) {
        print_gap(out, frame);
        hg_print_safe_line(out, "      %s+0x%" PRIx64 "  %s", hg_json_text(frame, "module"),
                           hg_json_number(frame, "offset"), hg_json_text(frame, "function"));
    }
}

static void print_exceptions(FILE *out, const struct hg_evidence *evidence) {
    if (evidence->snapshot.exceptions.count)
        heading(out, "Exceptions");
    HG_EACH(exception, evidence->snapshot.exceptions) {
        hg_print_safe_line(
            out, "  %s  %s  %s  thread %u  after operation %" PRIu64 "  seen %" PRIu64 " %s",
            exception->type, hg_name(&hg_exception_states, exception->state),
            ago(evidence, exception->raised_us).text, exception->thread, exception->operations,
            exception->count, hg_plural(exception->count, "time", "times"));
        if (exception->line)
            hg_print_safe_line(out, "    %s:%u in %s", exception->file, exception->line,
                               exception->function);
        if (exception->message[0])
            hg_print_safe_line(out, "    %s", exception->message);
    }
}

static void print_launch(FILE *out, struct json_object *launch) {
    uint64_t first = hg_json_number(launch, "first"), last = hg_json_number(launch, "last");
    const char *name = hg_json_text(launch, "name");
    hg_print_safe_line(out, "    #%" PRIu64 "%s  %s", first,
                       last > first ? hg_words("-%" PRIu64, last).text : "",
                       name[0] ? name : "a CUDA graph replay");
    HG_EACH_JSON(kernel, hg_json_get(launch, "kernels"))
        hg_print_safe_line(out, "      %s", json_object_get_string(kernel));
}

static void print_streams(FILE *out, struct json_object *streams) {
    if (hg_json_length(streams))
        heading(out, "Streams without progress");
    HG_EACH_JSON(stream, streams) {
        struct json_object *launches = hg_json_get(stream, "launches");
        size_t count = hg_json_length(launches);
        hg_print_safe_line(out, "  stream %s of device %" PRIu64 " has been for %s%s in %s",
                           hg_json_text(stream, "stream"), hg_json_number(stream, "device"),
                           hg_say_duration(hg_json_number(stream, "age_us")).text,
                           json_object_get_boolean(hg_json_get(stream, "may_wait"))
                               ? ", behind another stream or"
                               : "",
                           count > 1 ? "one of these launches:"
                           : count   ? "this launch:"
                                     : "one of many launches");
        HG_EACH_JSON(launch, launches)
            print_launch(out, launch);
    }
}

static void print_inspection(FILE *out, struct hg_evidence *evidence) {
    struct json_object *inspection = hg_evidence_inspection(evidence);
    if (!inspection)
        return;
    print_streams(out, hg_json_get(inspection, "streams"));
    heading(out, hg_words("Stacks (%s, read without stopping and so possibly partial; CPU over %s)",
                          ago(evidence, evidence->detail.inspected_us).text,
                          hg_say_duration(hg_json_number(inspection, "interval_us")).text)
                     .text);
    HG_EACH_JSON(call, hg_json_get(inspection, "cuda_calls"))
        hg_print_safe_line(out, "  thread %" PRIu64 " has been in %s for %s",
                           hg_json_number(call, "tid"), hg_json_text(call, "function"),
                           hg_say_duration(hg_json_number(call, "age_us")).text);
    HG_EACH_JSON(kernel, hg_json_get(inspection, "kernels"))
        hg_print_safe_line(out, "  stream %s has not finished %s", hg_json_text(kernel, "stream"),
                           hg_json_text(kernel, "name"));
    HG_EACH_JSON(thread, hg_json_get(inspection, "threads"))
        print_task(out, "thread", "tid", thread);
    HG_EACH_JSON(child, hg_json_get(inspection, "children"))
        print_task(out, "child", "pid", child);
    HG_EACH_JSON(note, hg_json_get(inspection, "notes"))
        hg_print_safe_line(out, "  note: %s", json_object_get_string(note));
}

void hg_render_process(FILE *out, struct hg_evidence *evidence, size_t history) {
    hg_evidence_detail(evidence, HG_HISTORY);
    print_identity(out, evidence);
    print_comms(out, &evidence->snapshot);
    print_verification(out, evidence);
    print_ops(out, evidence, history);
    print_proxy(out, evidence);
    print_exceptions(out, evidence);
    print_inspection(out, evidence);
}
