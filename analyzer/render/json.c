#include "render.h"

#include "fields.h"

#include <json-c/json.h>

enum {
    REPORT_VERSION = 1
};

static void put(struct json_object *object, const char *key, struct json_object *value) {
    json_object_object_add(object, key, hg_must(value));
}

static void put_text(struct json_object *object, const char *key, const char *text) {
    put(object, key, json_object_new_string(text ? text : ""));
}

static void put_number(struct json_object *object, const char *key, int64_t number) {
    put(object, key, json_object_new_int64(number));
}

static struct json_object *put_array(struct json_object *object, const char *key) {
    struct json_object *array = json_object_new_array();
    put(object, key, array);
    return array;
}

static struct json_object *append_object(struct json_object *array) {
    struct json_object *object = hg_must(json_object_new_object());
    json_object_array_add(array, object);
    return object;
}

static void put_ranks(struct json_object *object, const char *key, const hg_ranks *ranks) {
    struct json_object *array = put_array(object, key);
    HG_EACH(rank, *ranks)
        json_object_array_add(array, json_object_new_int(*rank));
}

static void put_strings(struct json_object *object, const char *key, const hg_strings *strings) {
    struct json_object *array = put_array(object, key);
    HG_EACH(string, *strings)
        json_object_array_add(array, json_object_new_string(*string));
}

static void put_evidence(struct json_object *object, const struct hg_finding *finding) {
    struct json_object *array = put_array(object, "evidence");
    const char *label = "";
    HG_EACH(fact, finding->evidence) {
        label = fact->label[0] ? fact->label : label;
        char *line = hg_format("%s: %s", label, fact->text);
        json_object_array_add(array, json_object_new_string(line));
        free(line);
    }
}

static void put_operation(struct json_object *object, const struct hg_finding *finding) {
    struct json_object *operation = json_object_new_object();
    hg_ranks members = hg_group_ranks(finding->group);
    put(object, "operation", operation);
    put_text(operation, "op", hg_name(&hg_kinds, finding->op.kind));
    put_number(operation, "seq", (int64_t)finding->op.seq);
    put(operation, "count", json_object_new_uint64(finding->op.count));
    put_text(operation, "type", hg_name(&hg_types, finding->op.type));
    put(operation, "communicator", hg_hex_to_json(finding->group->key));
    put_ranks(operation, "ranks", &members);
    free(members.items);
}

static void put_finding(struct json_object *object, const struct hg_finding *finding) {
    put_text(object, "kind", hg_name(&hg_verdicts, finding->kind));
    put_ranks(object, "culprits", &finding->culprits);
    put_text(object, "confidence", hg_name(&hg_confidences, finding->confidence));
    put_text(object, "summary", finding->summary);
    put_evidence(object, finding);
    put_text(object, "action", finding->action);
    if (finding->group)
        put_operation(object, finding);
    put_ranks(object, "victims", &finding->victims);
    struct json_object *waits = put_array(object, "waits"), *links = put_array(object, "links");
    HG_EACH(wait, finding->waits) {
        struct json_object *json = append_object(waits);
        put_ranks(json, "ranks", &wait->waiters);
        put_ranks(json, "for", &wait->awaited);
        put_text(json, "in", wait->operation);
        put_text(json, "on", wait->group);
        put_number(json, "distance", wait->distance);
    }
    HG_EACH(link, finding->links) {
        struct json_object *json = append_object(links);
        put_number(json, "sender", link->sender);
        put_number(json, "receiver", link->receiver);
        put_text(json, "sender_host", link->sender_host);
        put_text(json, "receiver_host", link->receiver_host);
        put_number(json, "channel", link->channel);
        put_number(json, "step", link->step);
        put_number(json, "steps", link->steps);
        put_text(json, "stage", hg_name(&hg_stages, link->stage));
    }
}

void hg_render_json(FILE *out, const struct hg_report *report) {
    struct json_object *json = hg_must(json_object_new_object());
    put_text(json, "format", "hangar-report");
    put_number(json, "version", REPORT_VERSION);
    put_text(json, "verdict", hg_name(&hg_verdicts, report->verdict));
    put_ranks(json, "culprits", &report->culprits);
    struct json_object *findings = put_array(json, "findings");
    HG_EACH(finding, report->findings)
        put_finding(append_object(findings), *finding);
    put_strings(json, "ruled_out", &report->ruled_out);
    put_strings(json, "notes", &report->notes);
    put_number(json, "ranks", report->ranks);
    put_number(json, "ranks_with_evidence", report->ranks_with_evidence);
    put_number(json, "attempt", report->attempt);
    put_number(json, "attempts", report->attempts);
    fprintf(out, "%s\n",
            json_object_to_json_string_ext(json, JSON_C_TO_STRING_PLAIN |
                                                     JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(json);
}
