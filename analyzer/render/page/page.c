// One file that needs nothing else: the data as JSON, and the style and script that draw it.
#include "parts.h"

#include "page_assets.h"
#include "render/phrases.h"
#include "render/render.h"

#include <string.h>

enum {
    MAX_FINDINGS = 64,
    MAX_PICTURED = 8, // each opens a few histories
    MAX_NOTES = 64,
};

static void put_waits(struct json_object *json, const struct hg_finding *finding) {
    struct json_object *waits = hg_put_array(json, "waits");
    HG_EACH(wait, finding->waits) {
        struct json_object *entry = hg_put_object(waits, NULL);
        hg_put_runs(entry, "ranks", &wait->waiters);
        hg_put_runs(entry, "awaited", &wait->awaited);
        hg_put_text(entry, "operation", wait->operation);
        hg_put_text(entry, "group", wait->group);
    }
}

static void put_finding(struct json_object *json, const struct hg_finding *finding) {
    hg_put_text(json, "word", hg_verdict_headline(finding->kind));
    hg_put_text(json, "kind", hg_name(&hg_verdicts, finding->kind));
    hg_put_text(json, "confidence", hg_name(&hg_confidences, finding->confidence));
    hg_put_text(json, "summary", finding->summary);
    hg_put_text(json, "action", finding->action);
    hg_put_runs(json, "culprits", &finding->culprits);
    struct json_object *facts = hg_put_array(json, "facts");
    HG_EACH(fact, finding->evidence) {
        struct json_object *pair = hg_put_array(facts, NULL);
        hg_put_text(pair, NULL, fact->label);
        hg_put_text(pair, NULL, fact->text);
    }
}

static void put_findings(struct json_object *page, const struct hg_scene *scene) {
    const struct hg_report *report = scene->report;
    struct json_object *findings = hg_put_array(page, "findings");
    for (size_t i = 0; i < HG_MIN(report->findings.count, MAX_FINDINGS); i++) {
        const struct hg_finding *finding = report->findings.items[i];
        struct json_object *json = hg_put_object(findings, NULL);
        put_finding(json, finding);
        if (i >= MAX_PICTURED)
            continue;
        hg_put_runs(json, "victims", &finding->victims);
        put_waits(json, finding);
        hg_put_text(json, "rule", finding->rule);
        hg_put_links(json, finding);
        hg_put_operations(json, scene, finding);
    }
    hg_put_number(page, "findingCount", (int64_t)report->findings.count);
    if (!report->findings.count)
        hg_put_operations(page, scene, NULL);
}

static void put_first_lines(struct json_object *page, const char *key, const hg_strings *lines) {
    struct json_object *array = hg_put_array(page, key);
    for (size_t i = 0; i < HG_MIN(lines->count, MAX_NOTES); i++)
        hg_put_text(array, NULL, lines->items[i]);
    if (lines->count > MAX_NOTES)
        hg_put_text(array, NULL,
                    hg_words("%zu further notes are in --json.", lines->count - MAX_NOTES).text);
}

static void put_incidents(struct json_object *page, const struct hg_report *report) {
    struct json_object *array = hg_put_array(page, "incidents");
    HG_EACH(incident, report->incidents) {
        struct json_object *json = hg_put_object(array, NULL);
        hg_put_text(json, "date", hg_say_date(incident->began_us).text);
        hg_put_text(json, "summary", incident->summary);
        hg_put_strings(json, "stack", &incident->stack);
    }
}

static void put_origins(struct json_object *page, const struct hg_job *job) {
    struct hg_glossary sources = {hg_put_array(page, "sources")};
    uint64_t latest_us = 0;
    HG_EACH(evidence, job->processes) {
        bool fresh;
        hg_glossary_number(&sources, (*evidence)->source->name, &fresh);
        if (fresh)
            hg_put_text(sources.entries, NULL, (*evidence)->source->name);
        latest_us = HG_MAX(latest_us, (*evidence)->snapshot.time_us);
    }
    hg_put_text(page, "date", hg_say_date(latest_us).text);
    hg_put_text(page, "version", HANGAR_VERSION);
    hg_map_free(&sources.numbers);
}

static struct json_object *gather(const struct hg_scene *scene) {
    const struct hg_report *report = scene->report;
    struct json_object *page = hg_new_object();
    put_findings(page, scene);
    if (!report->findings.count)
        hg_put_text(page, "summary", report->summary);
    put_incidents(page, report);
    hg_put_runs(page, "culprits", &report->culprits);
    hg_put_strings(page, "ruledOut", &report->ruled_out);
    hg_put_strings(page, "badHosts", &report->bad_hosts);
    put_first_lines(page, "hostNotes", &report->host_notes);
    put_first_lines(page, "notes", &report->notes);
    hg_put_number(page, "withEvidence", report->ranks_with_evidence);
    put_origins(page, scene->job);
    hg_put_rank_map(page, scene);
    hg_put_stacks(page, scene);
    hg_put_transfers(page, scene);
    hg_put_steps(page, scene);
    return page;
}

// Leaves nothing that could open a tag or an entity, or end the data's element.
static void print_escaped(FILE *out, const char *text, bool in_json) {
    for (; *text; text++) {
        if (strchr("<>&", *text))
            fprintf(out, in_json ? "\\u%04x" : "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

void hg_render_page(FILE *out, const struct hg_scene *scene) {
    const struct hg_report *report = scene->report;
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; "
          "style-src '" HG_PAGE_STYLE_HASH "'; script-src '" HG_PAGE_SCRIPT_HASH "'\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
          out);
    fprintf(out, "<title>%s: ", hg_verdict_headline(report->verdict));
    print_escaped(
        out, report->findings.count ? report->findings.items[0]->summary : report->summary, false);
    // A ticket's preview runs no script, and shows this text instead.
    fprintf(out, "</title>\n<style>%s</style>\n</head>\n<body>\n<pre id=\"text\">", hg_page_style);
    char *text = hg_report_text(report);
    print_escaped(out, text, false);
    free(text);
    fputs("</pre>\n<script id=\"data\" type=\"application/json\">", out);
    struct json_object *page = gather(scene);
    print_escaped(out, hg_json_line(page), true);
    json_object_put(page);
    fprintf(out, "</script>\n<script>%s</script>\n</body>\n</html>\n", hg_page_script);
}
