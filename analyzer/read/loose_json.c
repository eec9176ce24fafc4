// json-c would reject NCCL's output, and is too slow for the dumps of a large job.
#include "datum.h"

#include "support/containers.h"

#include <ctype.h>
#include <string.h>

#define BLANKS " \t\r\n"

enum {
    MAX_DEPTH = 64
};

struct parser {
    struct hg_arena *arena;
    const char *at;
    HG_ARRAY(struct hg_datum *) stack;
};

static struct hg_datum *parse_value(struct parser *p, int depth);

static void skip(struct parser *p, char separator) {
    while (*p->at == separator || (*p->at > 0 && *p->at <= ' '))
        p->at++;
}

// Nothing that we look for lies outside ASCII.
static char unescape(const char **at) {
    static const char letters[] = "nrtbf", controls[] = "\n\r\t\b\f";
    char letter = *(*at)++;
    const char *known = strchr(letters, letter);
    if (letter != 'u')
        return known ? controls[known - letters] : letter;
    char digits[5] = "";
    for (size_t i = 0; i < 4 && isxdigit((unsigned char)**at); i++)
        digits[i] = *(*at)++;
    long code = strtol(digits, NULL, 16);
    return code > 0 && code < 0x80 ? (char)code : '?';
}

static struct hg_datum *parse_text(struct parser *p) {
    const char *start = ++p->at;
    bool escaped = false;
    for (; *p->at != '"'; p->at++) {
        if (*p->at == '\\') {
            escaped = true;
            p->at++;
        }
        if (!*p->at)
            return NULL;
    }
    const char *end = p->at++;
    struct hg_datum *datum = hg_datum_new_text(p->arena, start, (size_t)(end - start));
    char *to = (char *)datum->text;
    if (!escaped)
        return datum;
    while (start < end) {
        char next = *start++;
        *to++ = next == '\\' ? unescape(&start) : next;
    }
    *to = '\0';
    datum->count = (uint32_t)(to - datum->text);
    return datum;
}

static struct hg_datum *parse_scalar(struct parser *p) {
    static const struct {
        const char *word;
        struct hg_datum value;
    } words[] = {
        {"true", {HG_NUMBER, .number = 1}}, {"false", {HG_NUMBER}}, {"null", {HG_NOTHING}}};
    for (size_t i = 0; *p->at >= 'a' && i < HG_COUNT(words); i++) {
        if (hg_starts_with(p->at, words[i].word)) {
            p->at += strlen(words[i].word);
            return hg_datum_new(p->arena, words[i].value);
        }
    }
    char *end;
    // Unsigned, since communicator hashes use all 64 bits. A minus sign still wraps as it should.
    struct hg_datum datum = {HG_NUMBER, .number = (int64_t)strtoull(p->at, &end, 10)};
    if (end == p->at || *end == '.' || *end == 'e' || *end == 'E')
        datum = (struct hg_datum){HG_REAL, .real = strtod(p->at, &end)};
    if (end == p->at)
        return NULL;
    p->at = end;
    return hg_datum_new(p->arena, datum);
}

static struct hg_datum *parse_container(struct parser *p, int depth) {
    bool is_dict = *p->at++ == '{';
    size_t first = p->stack.count;
    for (skip(p, ','); *p->at != (is_dict ? '}' : ']'); skip(p, ',')) {
        if (is_dict) {
            struct hg_datum *key = *p->at == '"' ? parse_text(p) : NULL;
            if (!key)
                return NULL;
            *ADD(p->stack) = key;
            skip(p, ':');
        }
        struct hg_datum *value = parse_value(p, depth + 1);
        if (!value)
            return NULL;
        *ADD(p->stack) = value;
    }
    p->at++;
    struct hg_datum *container =
        hg_datum_new(p->arena, (struct hg_datum){is_dict ? HG_DICT : HG_LIST});
    if (p->stack.count > first)
        hg_datum_extend(p->arena, container, p->stack.items + first, p->stack.count - first);
    p->stack.count = first;
    return container;
}

static struct hg_datum *parse_value(struct parser *p, int depth) {
    skip(p, ' ');
    if (*p->at == '{' || *p->at == '[')
        return depth < MAX_DEPTH ? parse_container(p, depth) : NULL;
    return *p->at == '"' ? parse_text(p) : parse_scalar(p);
}

const struct hg_datum *hg_parse_loose_json(struct hg_arena *arena, const char *text, size_t *at,
                                           struct hg_error *error) {
    struct parser p = {arena, text + *at};
    const struct hg_datum *datum = parse_value(&p, 0);
    free(p.stack.items);
    *at = (size_t)(p.at - text);
    if (datum)
        return datum;
    size_t line = 1;
    for (const char *next = text; next < p.at; next++)
        line += *next == '\n';
    if (strnlen(p.at, sizeof "false") < strlen("false")) // the longest word that may be cut
        hg_fail(error, "it is cut short");
    else
        hg_fail(error, "its JSON is damaged in line %zu, at byte %zu", line, *at);
    return NULL;
}

// A log's lines often begin with a bracket too.
static bool begins_json(const char *text) {
    const char *second = text[0] ? text + 1 + strspn(text + 1, BLANKS) : text;
    return (text[0] == '{' && (*second == '"' || *second == '}' || !*second)) ||
           (text[0] == '[' && *second == '{');
}

static size_t next_value(const char *text, size_t at) {
    for (at += strspn(text + at, BLANKS); text[at] && !begins_json(text + at);
         at += strspn(text + at, BLANKS))
        at += strcspn(text + at, "\n");
    return at;
}

bool hg_looks_like_json(const struct hg_input *input) {
    return input->text[next_value(input->text, 0)] != '\0';
}

const struct hg_datum *hg_parse_json_file(struct hg_arena *arena, struct hg_input *input,
                                          struct hg_error *error) {
    if (!hg_input_all(input))
        return NULL;
    struct hg_datum *values = hg_datum_new(arena, (struct hg_datum){HG_LIST});
    for (size_t at = 0; input->text[at = next_value(input->text, at)];) {
        struct hg_datum *value =
            (struct hg_datum *)hg_parse_loose_json(arena, input->text, &at, error);
        if (!value)
            return NULL;
        hg_datum_extend(arena, values, &value, 1);
    }
    return values;
}
