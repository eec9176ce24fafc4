#include "dump.h"

#include "dump_file.h"
#include "fields.h"
#include "identity.h"

#include <ctype.h>
#include <inttypes.h>
#include <json-c/json.h>
#include <stdio.h>
#include <string.h>

// Values are written and freed one at a time, so a dump never holds the whole document.
static void put_json(struct hg_dump_file *file, struct json_object *json) {
    const int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
    hg_dump_file_put(file, json ? json_object_to_json_string_ext(json, flags) : NULL);
    json_object_put(json);
}

static void put_key(struct hg_dump_file *file, const char *before, const char *key) {
    char text[64];
    snprintf(text, sizeof text, "%s\"%s\":", before, key);
    hg_dump_file_put(file, text);
}

static void put_member(struct hg_dump_file *file, const char *key, struct json_object *value) {
    put_key(file, ",", key);
    put_json(file, value);
}

static void put_records(struct hg_dump_file *file, const char *key, const struct hg_layout *layout,
                        const void *records, size_t count) {
    put_key(file, ",", key);
    hg_dump_file_put(file, "[");
    for (size_t i = 0; i < count; i++) {
        hg_dump_file_put(file, i ? "," : "");
        put_json(file, hg_record_to_json(layout, (const char *)records + i * layout->record_size));
    }
    hg_dump_file_put(file, "]");
}

static void put_columns(struct hg_dump_file *file, const char *before, const char *key,
                        const struct hg_layout *layout, const void *records, size_t count) {
    put_key(file, before, key);
    put_key(file, "{", "length");
    put_json(file, json_object_new_uint64(count));
    for (size_t i = 0; i < layout->count; i++) {
        struct json_object *column = hg_column_to_json(layout, &layout->fields[i], records, count);
        if (column)
            put_member(file, layout->fields[i].name, column);
    }
    hg_dump_file_put(file, "}");
}

static struct json_object *environment_to_json(const char *lines) {
    struct json_object *json = json_object_new_object();
    while (json && lines && *lines) {
        char line[512];
        size_t length = strcspn(lines, "\n");
        snprintf(line, sizeof line, "%.*s", (int)length, lines);
        HG_SET_TEXT(line, line);
        char *equals = strchr(line, '=');
        if (equals) {
            *equals = '\0';
            json_object_object_add(json, line, json_object_new_string(equals + 1));
        }
        lines += length + (lines[length] != '\0');
    }
    return json;
}

static struct json_object *hashes_to_json(const uint64_t *hashes, size_t count) {
    struct json_object *json = json_object_new_array();
    for (size_t i = 0; json && i < count; i++)
        json_object_array_add(json, hg_hex_to_json(hashes[i]));
    return json;
}

static void put_checkpoints(struct hg_dump_file *file, const struct hg_snapshot *snapshot) {
    const char *before = "{";
    put_key(file, "", "checkpoints");
    hg_dump_file_put(file, "[");
    HG_EACH(comm, snapshot->comms) {
        const struct hg_checkpoints *points = &comm->checkpoints;
        if (!points->stride || !comm->collectives.issued)
            continue;
        size_t count = HG_MIN(comm->collectives.issued / points->stride, HG_CHECKPOINTS);
        put_key(file, before, "comm");
        put_json(file, json_object_new_uint64(comm->number));
        put_member(file, "stride", json_object_new_uint64(points->stride));
        put_member(file, "hashes", hashes_to_json(points->hash, count));
        put_member(file, "site_hashes", hashes_to_json(points->site_hash, count));
        hg_dump_file_put(file, "}");
        before = ",{";
    }
    hg_dump_file_put(file, "]");
}

#define RECORDS(layout, array) &(layout), (array).items, (array).count

static void put_first_line(struct hg_dump_file *file, const struct hg_snapshot *snapshot) {
    hg_dump_file_put(file, "{\"format\":\"" HG_DUMP_FORMAT "\"");
    put_member(file, "version", json_object_new_int(HG_DUMP_VERSION));
    put_member(file, "trigger", json_object_new_string(hg_name(&hg_triggers, snapshot->trigger)));
    put_member(file, "time_us", json_object_new_uint64(snapshot->time_us));
    if (snapshot->only_comm)
        put_member(file, "only_comm", json_object_new_uint64(snapshot->only_comm));
    put_member(file, "process", hg_record_to_json(&hg_process_layout, &snapshot->process));
    put_member(file, "environment", environment_to_json(snapshot->environment));
    put_records(file, "communicators", RECORDS(hg_comm_layout, snapshot->comms));
    put_records(file, "peers", RECORDS(hg_peer_layout, snapshot->peers));
    put_records(file, "pending", RECORDS(hg_op_layout, snapshot->pending));
    put_records(file, "proxy", RECORDS(hg_proxy_layout, snapshot->proxy));
    hg_dump_file_put(file, ",\n");
    hg_dump_file_end_frame(file);
}

static void put_second_line(struct hg_dump_file *file, const struct hg_snapshot *snapshot,
                            const struct hg_detail *detail) {
    put_checkpoints(file, snapshot);
    put_records(file, "sites", RECORDS(hg_site_layout, detail->sites));
    put_records(file, "tallies", RECORDS(hg_tally_layout, detail->tallies));
    if (detail->inspection) {
        put_member(file, "inspected_us", json_object_new_uint64(detail->inspected_us));
        put_member(file, "inspection", json_object_get(detail->inspection));
    }
    hg_dump_file_put(file, ",\n");
    hg_dump_file_end_frame(file);
}

bool hg_dump_write(const char *path, const struct hg_snapshot *snapshot,
                   const struct hg_detail *detail, struct hg_error *error) {
    struct hg_dump_file file;
    if (!hg_dump_file_open(&file, path, error))
        return false;
    put_first_line(&file, snapshot);
    put_second_line(&file, snapshot, detail);
    put_columns(&file, "", "history", RECORDS(hg_op_layout, detail->history));
    put_columns(&file, ",", "proxy_history", RECORDS(hg_proxy_layout, detail->proxy_history));
    hg_dump_file_put(&file, "}\n");
    return hg_dump_file_close(&file, path, error);
}

static const char *occasion(const struct hg_snapshot *snapshot) {
    if (snapshot->only_comm)
        return ".communicator";
    if (snapshot->trigger == HG_ON_ERROR || snapshot->trigger == HG_ON_ABORT)
        return ".failure";
    return snapshot->trigger == HG_ON_SIGNAL || snapshot->trigger == HG_ON_CALL ? ".request" : "";
}

void hg_dump_path(const char *dir, const struct hg_snapshot *snapshot, char path[PATH_MAX]) {
    const struct hg_process *process = &snapshot->process;
    char rank[24] = "", host[sizeof process->host];
    if (process->rank >= 0)
        snprintf(rank, sizeof rank, "rank%d-", process->rank);
    snprintf(host, sizeof host, "%.*s", (int)sizeof host - 1, process->host);
    for (char *letter = host; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && *letter != '-')
            *letter = '_';
    snprintf(path, PATH_MAX, "%s/%s%s-%d-%" PRIx64 "%s" HG_DUMP_SUFFIX, dir, rank, host,
             process->pid, process->started_us / HG_MS, occasion(snapshot));
}

static bool dump_once(const struct hg_ring *ring, struct hg_dump_request *request,
                      struct hg_error *error) {
    const struct hg_ring_header *header = ring->header;
    char dir[PATH_MAX];
    snprintf(dir, sizeof dir, "%.*s", PATH_MAX - 1, request->dir ? request->dir : header->dump_dir);
    struct hg_snapshot snapshot;
    struct hg_detail detail;
    if (!hg_snapshot_take(ring, hg_ring_now(ring), &snapshot, &detail))
        return hg_fail(error, "not enough memory for a dump");
    snapshot.trigger = request->trigger;
    snapshot.process.fate = request->fate;
    snapshot.process.was_frozen =
        HG_LOAD(header->frozen_heartbeat_us) == snapshot.process.heartbeat_us;
    if (request->fate == HG_DEAD)
        snapshot.process.oom_kills = hg_oom_kills_since_start(header);
    if (request->only_comm)
        hg_snapshot_restrict(&snapshot, &detail, request->only_comm);
    hg_dump_path(dir, &snapshot, request->path);
    bool written =
        hg_make_folder(dir, error) && hg_dump_write(request->path, &snapshot, &detail, error);
    hg_snapshot_free(&snapshot);
    hg_detail_free(&detail);
    return written;
}

bool hg_dump_ring(const struct hg_ring *ring, struct hg_dump_request *request,
                  struct hg_error *error) {
    bool written = dump_once(ring, request, error);
    // If the process has exited meanwhile, we may just have replaced its last word.
    if (!written || HG_LOAD(ring->header->process.fate) != HG_EXITED || request->fate != HG_RUNNING)
        return written;
    request->fate = HG_EXITED;
    return dump_once(ring, request, error);
}
