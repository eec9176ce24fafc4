// Draws a report, or one process, for people or for programs.
#pragma once

#include "diagnose/report.h"

#include <stdio.h>

// In colour if `out` is a terminal and NO_COLOR is not set.
void hg_render_text(FILE *out, const struct hg_report *report);
// As schemas/report.schema.json describes.
void hg_render_json(FILE *out, const struct hg_report *report);

// One process, with its last `history` operations.
void hg_render_process(FILE *out, struct hg_evidence *evidence, size_t history);
