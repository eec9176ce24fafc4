#include "render.h"

#include "phrases.h"
#include "support/arena.h"
#include "support/safe_text.h"

#include <string.h>
#include <sys/ioctl.h>

enum {
    WIDTH = 100,
    MIN_WIDTH = 60,
    SCREEN_LINES = 50,
    FINDING_LINES = 40, // of those, for the findings
    MAX_ROW_LINES = 5,
    MIN_LABEL = 9,
    MAX_LABEL = 22,
    MAX_FINDINGS = 4,
    MAX_WAITS = 4,
    MAX_NOTES = 8,
    MAX_INCIDENTS = 5,
};

struct page {
    FILE *out; // NULL to only count lines
    int width;
    const char *alarm, *calm, *bold, *dim, *plain;
    int label_width;
    int lines;
};

HG_PRINTF(2) static void print(const struct page *page, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (page->out)
        vfprintf(page->out, format, arguments);
    va_end(arguments);
}

static void end_line(struct page *page) {
    print(page, "\n");
    page->lines++;
}

// Before a space if there is one, and else between two characters.
static size_t find_break(const char *text, size_t room) {
    const char *space = memrchr(text, ' ', room + 1);
    if (space && space != text)
        return (size_t)(space - text);
    while (room > 1 && (text[room] & 0xc0) == 0x80)
        room--;
    return room;
}

// Goes on under the text's own start, and leaves the last line open. Returns its length.
static int print_wrapped(struct page *page, const char *unsafe, int indent) {
    static const char cut[] = " ...";
    char *safe = hg_safe_format("%s", unsafe);
    const char *text = safe;
    size_t room = (size_t)(page->width - indent);
    for (int line = 1; line < MAX_ROW_LINES && strlen(text) > room; line++) {
        size_t length = find_break(text, room);
        print(page, "%.*s", (int)length, text);
        end_line(page);
        print(page, "%*s", indent, "");
        text += length + strspn(text + length, " ");
    }
    bool fits = strlen(text) <= room;
    int length = (int)(fits ? strlen(text) : find_break(text, room - strlen(cut)));
    print(page, "%.*s%s", length, text, fits ? "" : cut);
    free(safe);
    return fits ? indent + length : page->width;
}

static void print_row(struct page *page, const char *label, const char *text) {
    int indent = page->label_width + 4;
    bool fits = strlen(label) <= (size_t)page->label_width;
    print(page, "  %s", page->dim);
    if (fits)
        print(page, "%-*s%s  ", page->label_width, label, page->plain);
    else {
        print_wrapped(page, label, 2);
        print(page, "%s", page->plain);
        end_line(page);
        print(page, "%*s", indent, "");
    }
    print_wrapped(page, text, indent);
    end_line(page);
}

static void print_headline(struct page *page, const struct hg_finding *finding, const char *word) {
    struct hg_words kind = hg_words("%s, %s confidence", hg_name(&hg_verdicts, finding->kind),
                                    hg_name(&hg_confidences, finding->confidence));
    int indent = (int)strlen(word) + 2;
    print(page, "%s%s%s  %s", page->alarm, word, page->plain, page->bold);
    int gap = page->width - print_wrapped(page, finding->summary, indent) - (int)strlen(kind.text);
    print(page, "%s", page->plain);
    if (gap < 3)
        end_line(page);
    print(page, "%*s%s", gap < 3 ? indent : gap, "", kind.text);
    end_line(page);
    end_line(page);
}

static void print_waits(struct page *page, const struct hg_finding *finding) {
    size_t shown = finding->kind == HG_DEADLOCK ? 0 : HG_MIN(finding->waits.count, MAX_WAITS);
    HG_SCOPED hg_ranks waiters = {0};
    for (size_t i = 0; i < shown; i++) {
        const struct hg_wait_edge *wait = &finding->waits.items[i];
        hg_ranks_merge(&waiters, &wait->waiters);
        print_row(page, i ? "" : "waiting",
                  hg_words("%s for %s in %s on %s", hg_say_ranks(&wait->waiters).text,
                           hg_say_numbers(&wait->awaited).text, wait->operation, wait->group)
                      .text);
    }
    if (finding->victims.count &&
        (shown != finding->waits.count || !hg_ranks_include(&waiters, &finding->victims)))
        print_row(page, "victims", hg_say_ranks(&finding->victims).text);
}

static void print_ruled_out(struct page *page, const struct hg_report *report) {
    struct hg_words line = {""};
    HG_EACH(item, report->ruled_out)
        line = hg_words("%s%s%s", line.text, line.text[0] ? ", " : "", *item);
    if (line.text[0])
        print_row(page, "ruled out", line.text);
}

static void print_finding(struct page *page, const struct hg_report *report, size_t index,
                          size_t facts) {
    const struct hg_finding *finding = report->findings.items[index];
    page->label_width = MIN_LABEL;
    HG_EACH(fact, finding->evidence) {
        if (strlen(fact->label) <= MAX_LABEL)
            page->label_width = HG_MAX(page->label_width, (int)strlen(fact->label));
    }
    print_headline(page, finding, index ? "ALSO" : hg_verdict_headline(finding->kind));
    for (size_t i = 0; i < facts; i++)
        print_row(page, finding->evidence.items[i].label, finding->evidence.items[i].text);
    if (facts < finding->evidence.count)
        print_row(page, "", "The rest is in --json and --html.");
    print_waits(page, finding);
    if (index == 0)
        print_ruled_out(page, report);
    if (finding->action)
        print_row(page, "next", finding->action);
    end_line(page);
}

static struct page rehearsal_of(const struct page *page) {
    struct page rehearsal = *page;
    rehearsal.out = NULL;
    return rehearsal;
}

// With as many facts as there is room for. Only the first is printed if there is room for none.
static bool fit_finding(struct page *page, const struct hg_report *report, size_t index) {
    size_t facts = report->findings.items[index]->evidence.count;
    for (;; facts--) {
        struct page rehearsal = rehearsal_of(page);
        print_finding(&rehearsal, report, index, facts);
        if (rehearsal.lines <= FINDING_LINES || (!facts && !index))
            break;
        if (!facts)
            return false;
    }
    print_finding(page, report, index, facts);
    return true;
}

static void print_incidents(struct page *page, const struct hg_report *report) {
    size_t count = report->incidents.count,
           shown = HG_MIN(count, report->findings.count ? 1 : MAX_INCIDENTS);
    for (size_t i = count - shown; i < count; i++) {
        const struct hg_job_incident *incident = &report->incidents.items[i];
        print_row(page, i == count - shown ? "earlier" : "",
                  hg_words("%s: %s", hg_say_date(incident->began_us).text, incident->summary).text);
    }
    if (shown < count)
        print_row(page, "", hg_words("--json has %zu more, and the stacks.", count - shown).text);
}

static void print_notes(struct page *page, const hg_strings *notes) {
    size_t shown = 0;
    for (; shown < HG_MIN(notes->count, MAX_NOTES); shown++) {
        struct page rehearsal = rehearsal_of(page);
        print_row(&rehearsal, "", notes->items[shown]);
        if (rehearsal.lines >= SCREEN_LINES)
            break;
        print_row(page, "", notes->items[shown]);
    }
    if (shown < notes->count)
        print_row(page, "",
                  hg_words("%zu further %s in --json.", notes->count - shown,
                           hg_plural(notes->count - shown, "note is", "notes are"))
                      .text);
}

static void print_report(struct page *page, const struct hg_report *report) {
    page->label_width = MIN_LABEL;
    if (!report->findings.count) {
        print(page, "%sOK%s  healthy: %s", page->calm, page->plain, report->summary);
        end_line(page);
        end_line(page);
        print_ruled_out(page, report);
    }
    size_t shown = 0;
    while (shown < HG_MIN(report->findings.count, MAX_FINDINGS) && fit_finding(page, report, shown))
        shown++;
    page->label_width = MIN_LABEL;
    if (shown < report->findings.count)
        print_row(page, "more",
                  hg_words("%zu further %s in --json. All culprits: %s",
                           report->findings.count - shown,
                           hg_plural(report->findings.count - shown, "finding is", "findings are"),
                           hg_say_ranks(&report->culprits).text)
                      .text);
    if (report->step_us)
        print_row(page, "step",
                  hg_words("%llu, usually %s each", (unsigned long long)report->step,
                           hg_say_duration(report->usual_step_us).text)
                      .text);
    print_incidents(page, report);
    print_row(page, "evidence",
              hg_words("from %d of %d %s", report->ranks_with_evidence, report->ranks,
                       hg_plural((size_t)report->ranks, "rank", "ranks"))
                  .text);
    print_notes(page, &report->notes);
}

void hg_render_text(FILE *out, const struct hg_report *report) {
    struct page page = {out, WIDTH, "", "", "", "", ""};
    struct winsize window;
    if (hg_wants_colour(out))
        page =
            (struct page){out, WIDTH, "\033[1;31m", "\033[1;32m", "\033[1m", "\033[2m", "\033[0m"};
    if (ioctl(fileno(out), TIOCGWINSZ, &window) == 0 && window.ws_col)
        page.width = HG_MAX(MIN_WIDTH, HG_MIN(window.ws_col, WIDTH));
    print_report(&page, report);
    fflush(out);
}

char *hg_report_text(const struct hg_report *report) {
    char *text;
    size_t size;
    FILE *out = hg_must(open_memstream(&text, &size));
    hg_render_text(out, report);
    fclose(out);
    return hg_must(text);
}
