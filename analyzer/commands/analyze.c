#include "command.h"

#include "diagnose/diagnose.h"
#include "read/readers.h"
#include "render/render.h"
#include "support/safe_text.h"

static int analyze(const struct hg_invocation *invocation) {
    long attempt = 0;
    if (!invocation->operand_count)
        return hg_usage_error(invocation->command, "name the files or folders to analyze.");
    if (!hg_number_option(invocation, "attempt", 1, INT_MAX, &attempt))
        return HG_EXIT_USAGE;
    struct hg_dossier dossier = {0};
    struct hg_analysis analysis;
    struct hg_error error;
    hg_read_paths(invocation->operands, invocation->operand_count, &dossier);
    int status = HG_EXIT_USAGE;
    if (hg_analyze(&dossier, (int)attempt, &analysis, &error)) {
        (hg_option(invocation, "json") ? hg_render_json : hg_render_text)(stdout, &analysis.report);
        status = analysis.report.verdict == HG_HEALTHY ? HG_EXIT_OK : HG_EXIT_FINDING;
    } else {
        HG_EACH(problem, dossier.problems)
            hg_warn_safely("%s", *problem);
        hg_warn_safely(
            "%s%s", error.text,
            dossier.evidence.count || dossier.problems.count
                ? ""
                : ". If the job is hung or was killed, run `hangar dump` on its nodes first.");
    }
    hg_analysis_free(&analysis);
    hg_dossier_free(&dossier);
    return status;
}

const struct hg_command hg_analyze_command = {
    "analyze",
    "PATH...",
    "Diagnose the dumps in files or folders",
    "Reads Hangar's dumps, PyTorch Flight Recorder dumps, ncclras output, logs with "
    "ProxyTrace\nlines, and commDump maps, also as zstd or gzip.\n\n"
    "Exits with 0 if the job is healthy, 1 for any other verdict, and 2 if nothing could be "
    "read.\n\n"
    "Examples:\n  hangar analyze hangar-dumps\n  hangar analyze node*/ --json | jq .culprits\n",
    (const struct hg_option[]){
        {"json", NULL, "Print the report as one JSON object"},
        {"attempt", "N", "Which run in the evidence, from 1; by default the latest that failed"},
        {0}},
    .run = analyze};
