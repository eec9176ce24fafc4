#include "render.h"

#include "support/safe_text.h"

#include <string.h>

enum {
    WIDTH = 100,
    MIN_LABEL = 9,
    MAX_LABEL = 22,
    MAX_FINDINGS = 4,
    MAX_WAITS = 4,
    MAX_NOTES = 8,
};

struct page {
    FILE *out;
    int label_width;
    const char *alarm, *calm, *bold, *dim, *plain;
};

// Breaks at spaces, and goes on under the text's own start.
static void print_wrapped(const struct page *page, const char *text, int indent) {
    size_t room = (size_t)(WIDTH - indent);
    while (strlen(text) > room) {
        const char *space = memrchr(text, ' ', room + 1);
        if (!space || space == text)
            break;
        fprintf(page->out, "%.*s\n%*s", (int)(space - text), text, indent, "");
        text = space + strspn(space, " ");
    }
    fprintf(page->out, "%s\n", text);
}

static void print_row(const struct page *page, const char *label, const char *text) {
    int indent = page->label_width + 4;
    fprintf(page->out, "  %s%-*s%s  ", page->dim, page->label_width, label, page->plain);
    if (strlen(label) > (size_t)page->label_width)
        fprintf(page->out, "\n%*s", indent, "");
    print_wrapped(page, text, indent);
}

static const char *headline_word(enum hg_verdict kind) {
    switch (kind) {
    case HG_STRAGGLER: return "SLOW";
    case HG_INCONCLUSIVE: return "UNCLEAR";
    case HG_CORRUPTION:
    case HG_MISMATCH: return "FAULT";
    default: return "HANG";
    }
}

static void print_headline(const struct page *page, const struct hg_finding *finding,
                           const char *word) {
    struct hg_words kind = hg_words("%s, %s confidence", hg_name(&hg_verdicts, finding->kind),
                                    hg_name(&hg_confidences, finding->confidence));
    int gap = WIDTH - (int)(strlen(word) + 2 + strlen(finding->summary) + strlen(kind.text));
    fprintf(page->out, "%s%s%s  %s%s%s", page->alarm, word, page->plain, page->bold,
            finding->summary, page->plain);
    if (gap >= 3)
        fprintf(page->out, "%*s%s\n\n", gap, "", kind.text);
    else
        fprintf(page->out, "\n%*s%s\n\n", (int)strlen(word) + 2, "", kind.text);
}

static void print_waits(const struct page *page, const struct hg_finding *finding) {
    size_t shown = finding->kind == HG_DEADLOCK ? 0 : HG_MIN(finding->waits.count, MAX_WAITS);
    for (size_t i = 0; i < shown; i++) {
        const struct hg_wait_edge *wait = &finding->waits.items[i];
        print_row(page, i ? "" : "waiting",
                  hg_words("%s for %s in %s on %s", hg_say_ranks(&wait->waiters).text,
                           hg_say_numbers(&wait->awaited).text, wait->operation, wait->group)
                      .text);
    }
    if (finding->victims.count && (shown != finding->waits.count || !shown))
        print_row(page, "victims", hg_say_ranks(&finding->victims).text);
}

static void print_ruled_out(const struct page *page, const struct hg_report *report) {
    struct hg_words line = {""};
    HG_EACH(item, report->ruled_out)
        line = hg_words("%s%s%s", line.text, line.text[0] ? ", " : "", *item);
    if (line.text[0])
        print_row(page, "ruled out", line.text);
}

static void print_finding(struct page *page, const struct hg_report *report, size_t index) {
    const struct hg_finding *finding = report->findings.items[index];
    page->label_width = MIN_LABEL;
    HG_EACH(fact, finding->evidence) {
        if (strlen(fact->label) <= MAX_LABEL)
            page->label_width = HG_MAX(page->label_width, (int)strlen(fact->label));
    }
    print_headline(page, finding, index ? "ALSO" : headline_word(finding->kind));
    HG_EACH(fact, finding->evidence)
        print_row(page, fact->label, fact->text);
    print_waits(page, finding);
    if (index == 0)
        print_ruled_out(page, report);
    if (finding->action)
        print_row(page, "next", finding->action);
    fputc('\n', page->out);
}

void hg_render_text(FILE *out, const struct hg_report *report) {
    struct page page = {out, MIN_LABEL, "", "", "", "", ""};
    if (hg_wants_colour(out))
        page = (struct page){out,       MIN_LABEL, "\033[1;31m", "\033[1;32m",
                             "\033[1m", "\033[2m", "\033[0m"};
    if (!report->findings.count) {
        fprintf(out, "%sOK%s  healthy: nothing is stuck and nothing disagrees\n\n", page.calm,
                page.plain);
        print_ruled_out(&page, report);
    }
    for (size_t i = 0; i < HG_MIN(report->findings.count, MAX_FINDINGS); i++)
        print_finding(&page, report, i);
    page.label_width = MIN_LABEL;
    if (report->findings.count > MAX_FINDINGS)
        print_row(&page, "more",
                  hg_words("%zu further findings are in --json. All culprits: %s",
                           report->findings.count - MAX_FINDINGS,
                           hg_say_ranks(&report->culprits).text)
                      .text);
    print_row(&page, "evidence",
              hg_words("from %d of %d %s", report->ranks_with_evidence, report->ranks,
                       hg_plural((size_t)report->ranks, "rank", "ranks"))
                  .text);
    for (size_t i = 0; i < HG_MIN(report->notes.count, MAX_NOTES); i++)
        print_row(&page, "", report->notes.items[i]);
    if (report->notes.count > MAX_NOTES)
        print_row(
            &page, "",
            hg_words("%zu further notes are in --json.", report->notes.count - MAX_NOTES).text);
    fflush(out);
}
