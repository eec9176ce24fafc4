// Draws a report, or one process, for people or for programs.
#pragma once

#include "sample.h"

#include <stdio.h>

// In colour if `out` is a terminal and NO_COLOR is not set.
void hg_render_text(FILE *out, const struct hg_report *report);
// The same, plain. The caller frees it.
char *hg_report_text(const struct hg_report *report);
// As schemas/report.schema.json describes.
void hg_render_json(FILE *out, const struct hg_report *report);
// One self-contained HTML page.
void hg_render_page(FILE *out, const struct hg_scene *scene);
// Chrome trace JSON. Adds to `notes` what the trace leaves out.
void hg_render_trace(FILE *out, const struct hg_scene *scene, hg_strings *notes);

// One process, with its last `history` operations.
void hg_render_process(FILE *out, struct hg_evidence *evidence, size_t history);
