// Reads our own dumps, only as far as is asked for. One that a tool has laid out anew is read
// whole.
#include "reader.h"

#include "dump.h"
#include "fields.h"
#include "signature.h"
#include "support/json.h"

#include <stdio.h>
#include <string.h>

static const struct hg_source source = {"Hangar dumps", NULL};

static const char *near_start(const struct hg_input *input, const char *key) {
    return memmem(input->text, HG_MIN(input->size, 64), key, strlen(key));
}

static enum hg_likeness recognize(const struct hg_input *input) {
    const char *format = near_start(input, "\"format\"");
    bool ours = format && memmem(format, strnlen(format, 32), "\"" HG_DUMP_FORMAT "\"",
                                 sizeof HG_DUMP_FORMAT + 1);
    // A tool that sorts or reverses the keys puts another of ours first.
    bool sorted =
        near_start(input, "\"checkpoints\"") &&
        (strstr(input->text, "\"site_hashes\"") || strstr(input->text, "\"communicators\""));
    return ours || sorted || near_start(input, "\"proxy_history\"") ? HG_SURELY : HG_UNLIKE;
}

static struct json_object *parse(const char *text, size_t size, struct hg_error *error) {
    struct json_tokener *tokener = hg_must(json_tokener_new());
    struct json_object *json = json_tokener_parse_ex(tokener, text, (int)size);
    enum json_tokener_error why = json_tokener_get_error(tokener);
    if (why == json_tokener_continue)
        hg_fail(error, "it is cut short");
    else if (!json)
        hg_fail(error, "its JSON is damaged: %s", json_tokener_error_desc(why));
    json_tokener_free(tokener);
    return json;
}

// Parses the dump up to the end of that many lines, where a comma stands in place of the brace.
static struct json_object *parse_lines(struct hg_input *input, int lines) {
    size_t end = 0;
    while (lines > 0) {
        const char *newline = memchr(input->text + end, '\n', input->size - end);
        end = newline ? (size_t)(newline - input->text) + 1 : input->size;
        lines -= newline != NULL;
        if (!newline && !hg_input_more(input))
            return NULL;
    }
    if (input->text[0] != '{' || input->text[1] != '"' || input->text[end - 2] != ',')
        return NULL;
    input->text[end - 2] = '}';
    struct json_object *json = parse(input->text, end - 1, &(struct hg_error){0});
    input->text[end - 2] = ',';
    return json;
}

static struct json_object *parse_to(struct hg_input *input, enum hg_depth depth,
                                    struct hg_error *error) {
    struct json_object *json = depth < HG_HISTORY ? parse_lines(input, (int)depth + 1) : NULL;
    if (json && hg_json_get(json, depth == HG_SNAPSHOT ? "proxy" : "tallies"))
        return json;
    json_object_put(json);
    if (!hg_input_all(input)) {
        *error = input->error;
        return NULL;
    }
    return parse(input->text, input->size, error);
}

// Arrays get their exact size, since a large job has millions of them.
#define READ_RECORDS(array, layout, json)                                                          \
    ((array).items = read_records(&(layout), json, &(array).count),                                \
     (array).capacity = (array).count)
#define READ_COLUMNS(array, layout, json)                                                          \
    ((array).items = read_columns(&(layout), json, &(array).count),                                \
     (array).capacity = (array).count)

static void *read_records(const struct hg_layout *layout, struct json_object *json, size_t *count) {
    *count = hg_json_length(json);
    char *records = *count ? hg_new(*count, layout->record_size) : NULL;
    for (size_t i = 0; i < *count; i++)
        hg_record_from_json(layout, hg_json_at(json, i), records + i * layout->record_size);
    return records;
}

static void *read_columns(const struct hg_layout *layout, struct json_object *json, size_t *count) {
    *count = hg_json_length(hg_json_get(json, "id"));
    void *records = *count ? hg_new(*count, layout->record_size) : NULL;
    hg_columns_from_json(layout, json, records, *count);
    return records;
}

static char *read_environment(struct json_object *json) {
    char lines[sizeof((struct hg_ring_header *)0)->environment] = "";
    if (!json_object_is_type(json, json_type_object))
        return NULL;
    json_object_object_foreach(json, name, value) {
        size_t used = strlen(lines);
        const char *text = json_object_get_string(value);
        snprintf(lines + used, sizeof lines - used - 1, "%s=%s", name, text ? text : "");
        hg_copy_text(lines + used, sizeof lines - used - 1, lines + used);
        lines[HG_MIN(strlen(lines), sizeof lines - 2)] = '\n';
    }
    return hg_format("%s", lines);
}

static void read_checkpoints(struct hg_snapshot *snapshot, struct json_object *json) {
    HG_EACH_JSON(entry, json) {
        struct hg_comm *comm = hg_snapshot_comm(snapshot, (uint32_t)hg_json_number(entry, "comm"));
        if (!comm)
            continue;
        comm->checkpoints.stride = hg_json_number(entry, "stride");
        for (size_t i = 0; i < HG_CHECKPOINTS; i++) {
            comm->checkpoints.hash[i] =
                hg_hex_from_json(hg_json_at(hg_json_get(entry, "hashes"), i));
            comm->checkpoints.site_hash[i] =
                hg_hex_from_json(hg_json_at(hg_json_get(entry, "site_hashes"), i));
        }
    }
}

// A running process may have replaced its dump since we read the first line.
static bool is_same_dump(const struct hg_evidence *evidence, struct json_object *json) {
    return hg_json_number(hg_json_get(json, "process"), "operations") ==
           evidence->snapshot.process.operations;
}

static void read_detail(struct hg_evidence *evidence, struct json_object *json,
                        enum hg_depth depth) {
    struct hg_detail *detail = &evidence->detail;
    if (evidence->depth < HG_STACKS) {
        READ_RECORDS(detail->sites, hg_site_layout, hg_json_get(json, "sites"));
        READ_RECORDS(detail->tallies, hg_tally_layout, hg_json_get(json, "tallies"));
        read_checkpoints(&evidence->snapshot, hg_json_get(json, "checkpoints"));
        detail->inspection = json_object_get(hg_json_get(json, "inspection"));
        detail->inspected_us = hg_json_number(json, "inspected_us");
    }
    if (depth == HG_HISTORY) {
        READ_COLUMNS(detail->history, hg_op_layout, hg_json_get(json, "history"));
        READ_COLUMNS(detail->proxy_history, hg_proxy_layout, hg_json_get(json, "proxy_history"));
    }
    hg_snapshot_sort(NULL, detail);
}

static bool deepen(struct hg_evidence *evidence, enum hg_depth depth, struct hg_error *error) {
    struct hg_input *input = NEW(struct hg_input, 1);
    struct json_object *json =
        hg_input_open(input, evidence->path) ? parse_to(input, depth, error) : NULL;
    if (!json && input->failed)
        *error = input->error;
    bool usable = json && (is_same_dump(evidence, json) ||
                           hg_fail(error, "it changed while it was being read"));
    if (usable)
        read_detail(evidence, json, depth);
    json_object_put(json);
    hg_input_close(input);
    free(input);
    return usable;
}

static bool read_snapshot(struct json_object *json, struct hg_snapshot *snapshot,
                          struct hg_error *error) {
    uint64_t version = hg_json_number(json, "version");
    if (version > HG_DUMP_VERSION)
        return hg_fail(
            error,
            "it is a dump of format version %llu, and this Hangar reads up to %d. Upgrade Hangar",
            (unsigned long long)version, HG_DUMP_VERSION);
    if (!version || !json_object_is_type(hg_json_get(json, "process"), json_type_object))
        return hg_fail(error, "it lacks a dump's version or process");
    int trigger = hg_value(&hg_triggers, hg_json_text(json, "trigger"));
    snapshot->trigger = trigger < 0 ? HG_ON_OUTSIDE : trigger;
    snapshot->time_us = hg_json_number(json, "time_us");
    snapshot->only_comm = (uint32_t)hg_json_number(json, "only_comm");
    snapshot->environment = read_environment(hg_json_get(json, "environment"));
    hg_record_from_json(&hg_process_layout, hg_json_get(json, "process"), &snapshot->process);
    READ_RECORDS(snapshot->comms, hg_comm_layout, hg_json_get(json, "communicators"));
    READ_RECORDS(snapshot->peers, hg_peer_layout, hg_json_get(json, "peers"));
    READ_RECORDS(snapshot->pending, hg_op_layout, hg_json_get(json, "pending"));
    READ_RECORDS(snapshot->proxy, hg_proxy_layout, hg_json_get(json, "proxy"));
    hg_snapshot_sort(snapshot, NULL);
    return true;
}

static bool read_dump(struct hg_input *input, struct hg_haul *haul, struct hg_error *error) {
    struct json_object *json = parse_to(input, HG_SNAPSHOT, error);
    struct hg_snapshot snapshot = {0};
    bool usable = json && read_snapshot(json, &snapshot, error);
    if (usable) {
        struct hg_evidence *evidence = *ADD(haul->dossier.evidence) = NEW(struct hg_evidence, 1);
        *evidence = (struct hg_evidence){.source = &source,
                                         .path = hg_format("%s", input->path),
                                         .sees = {true, true, true, true, true},
                                         .snapshot = snapshot,
                                         .deepen = deepen};
        if (hg_json_get(json, "history")) {
            read_detail(evidence, json, HG_HISTORY);
            evidence->depth = HG_HISTORY;
        }
    }
    json_object_put(json);
    return usable;
}

const struct hg_reader hg_dump_reader = {recognize, read_dump};
