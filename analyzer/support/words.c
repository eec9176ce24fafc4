#include "words.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

struct hg_words hg_words(const char *format, ...) {
    struct hg_words words;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words.text, sizeof words.text, format, arguments);
    va_end(arguments);
    return words;
}

// How many ranks from `at` on are evenly spaced, if that is worth writing as a range.
static size_t run_length(const hg_ranks *ranks, size_t at, int *stride) {
    const int *items = ranks->items + at;
    size_t length = 1, left = ranks->count - at;
    *stride = left > 1 ? items[1] - items[0] : 1;
    while (length < left && items[length] - items[length - 1] == *stride)
        length++;
    return length >= (*stride == 1 ? 3U : 5U) ? length : 1;
}

struct hg_words hg_say_numbers(const hg_ranks *ranks) {
    enum {
        LONGEST = 44
    };
    struct hg_words words = {""};
    for (size_t at = 0; at < ranks->count;) {
        if (strlen(words.text) > LONGEST)
            return hg_words("%s and %zu more", words.text, ranks->count - at);
        int stride;
        size_t length = run_length(ranks, at, &stride);
        words = hg_words("%s%s%d", words.text, at ? "," : "", ranks->items[at]);
        at += length;
        if (length > 1)
            words = hg_words("%s-%d", words.text, ranks->items[at - 1]);
        if (length > 1 && stride > 1)
            words = hg_words("%s/%d", words.text, stride);
    }
    return words;
}

struct hg_words hg_say_ranks(const hg_ranks *ranks) {
    if (!ranks->count)
        return hg_words("no rank");
    return hg_words("%s %s", hg_plural(ranks->count, "rank", "ranks"), hg_say_numbers(ranks).text);
}

struct hg_words hg_say_duration(uint64_t duration_us) {
    double seconds = (double)duration_us / HG_SECOND;
    if (seconds < 1)
        return hg_words("%.0f ms", seconds * 1000);
    if (seconds < 120)
        return hg_words("%.*f s", seconds < 9.95, seconds);
    return seconds < 7200 ? hg_words("%.0f min", seconds / 60) : hg_words("%.1f h", seconds / 3600);
}

struct hg_words hg_say_timestamp(uint64_t time_us) {
    struct hg_words words = {""};
    struct tm parts;
    if (gmtime_r(&(time_t){(time_t)(time_us / HG_SECOND)}, &parts) && parts.tm_year >= 100 &&
        parts.tm_year < 8000)
        strftime(words.text, sizeof words.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return words;
}

struct hg_words hg_say_bytes(uint64_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 10000 && unit + 1 < HG_COUNT(units); unit++)
        amount /= 1024;
    return hg_words("%.0f %s", amount, units[unit]);
}

struct hg_words hg_say_op_name(const struct hg_op *op) {
    const char *name = op->kind ? hg_name(&hg_kinds, op->kind) : "collective";
    return op->seq && hg_moves_data(op->kind) ? hg_words("%s #%" PRIu64, name, op->seq)
                                              : hg_words("%s", name);
}

// Exact, since two counts that differ must not print alike.
static struct hg_words say_count(uint64_t count) {
    if (count && count % (1 << 20) == 0)
        return hg_words("%" PRIu64 " Mi", count >> 20);
    if (count > 8192 && count % (1 << 10) == 0)
        return hg_words("%" PRIu64 " Ki", count >> 10);
    return hg_words("%" PRIu64, count);
}

struct hg_words hg_say_arguments(const struct hg_op *op) {
    if (!hg_moves_data(op->kind) || (!op->count && !op->type))
        return hg_words("%s", "");
    struct hg_words words =
        op->type ? hg_words("%s x %s", say_count(op->count).text, hg_name(&hg_types, op->type))
                 : hg_words("%s %s", say_count(op->count).text,
                            hg_plural(op->count, "element", "elements"));
    if (op->reduction)
        words = hg_words("%s, %s", words.text, hg_name(&hg_reductions, op->reduction));
    if (hg_has_root(op->kind) && op->peer >= 0)
        words = hg_words("%s, root %d", words.text, op->peer);
    return words;
}

struct hg_words hg_say_site(const struct hg_site *site) {
    const char *file = hg_basename(site->file);
    struct hg_words place = site->line     ? hg_words("%s:%u", file, site->line)
                            : site->offset ? hg_words("%s+0x%" PRIx64, file, site->offset)
                                           : hg_words("%s", file);
    if (site->function[0])
        place = hg_words("%s in %s", place.text, site->function);
    return site->via[0]
               ? hg_words("%s (through %.*s)", place.text, (int)sizeof site->via, site->via)
               : place;
}

struct hg_words hg_say_version(int version) {
    return hg_words("NCCL %d.%d.%d", version / 10000, version / 100 % 100, version % 100);
}

struct hg_words hg_say_signal(int number) {
    static const char *const names[] = {
        [SIGHUP] = "HUP",   [SIGINT] = "INT",   [SIGQUIT] = "QUIT", [SIGILL] = "ILL",
        [SIGABRT] = "ABRT", [SIGBUS] = "BUS",   [SIGFPE] = "FPE",   [SIGKILL] = "KILL",
        [SIGSEGV] = "SEGV", [SIGPIPE] = "PIPE", [SIGTERM] = "TERM"};
    bool named = number > 0 && (size_t)number < HG_COUNT(names) && names[number];
    return named ? hg_words("SIG%s", names[number]) : hg_words("signal %d", number);
}
