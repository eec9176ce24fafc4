// Reads the text of `ncclras`. It names only a communicator's outliers, by their rank in it, so
// only a communicator that spans the job can be rebuilt. The others can still clear a rank.
#include "ras.h"

#include "model/job.h"
#include "signature.h"

#include <string.h>

#define TITLE "Job summary"

enum {
    MAX_NOTES = 3,
    SIZE_COLUMN = 5,
};

// A rank that a line names. The line before it may say what it has in common with others.
struct mention {
    int rank, pid;
    char host[64];
    uint64_t launches;
    enum hg_result error;
    bool lost;
};

// What is said of one communicator. Each list of counts is a section of its own.
struct section {
    uint64_t hash;
    int size;
    HG_ARRAY(struct mention) mentions;
    bool has_counts;
    uint64_t fewest, most;
    size_t at_fewest;
    uint64_t unnamed; // the launches of the ranks that are not named
};

struct reading {
    int rank_count;
    HG_ARRAY(int) group_sizes;
    HG_ARRAY(struct section) sections;
    struct hg_map dead; // by process
    bool in_totals, in_table, in_dead, in_lost, is_whole;
    struct mention shared;
    size_t unlisted; // ranks of the latest count that no line has named yet
};

static uint64_t number_after(const char *line, const char *label) {
    const char *at = strstr(line, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

static uint64_t process_key(const struct mention *mention) {
    return hg_hash_bytes((uint32_t)mention->pid, mention->host, strlen(mention->host));
}

static void read_process(const char *line, struct mention *mention) {
    const char *node = strstr(line, " on node ");
    node = node ? node + strlen(" on node ") : "";
    mention->pid = (int)number_after(line, line[0] == 'P' ? "Process " : "by process ");
    HG_SET_TEXT(mention->host, hg_words("%.*s", (int)strcspn(node, " "), node).text);
}

static enum hg_result error_in(const char *line) {
    static const char *const texts[] = {
        [HG_CUDA_ERROR] = "Unhandled CUDA",     [HG_SYSTEM_ERROR] = "System error",
        [HG_INTERNAL_ERROR] = "Internal error", [HG_INVALID_ARGUMENT] = "Invalid argument",
        [HG_INVALID_USAGE] = "Invalid usage",   [HG_REMOTE_ERROR] = "Remote process"};
    for (size_t i = HG_CUDA_ERROR; i < HG_COUNT(texts); i++)
        if (strstr(line, texts[i]))
            return (enum hg_result)i;
    return HG_SUCCESS;
}

static size_t last_word_size(const char *line) {
    size_t end = strlen(line), start = end;
    while (start && !strchr(" \t", line[start - 1]))
        start--;
    return end - start;
}

// From a row of the table of groups. -1 if the line is none.
static int size_in_row(const char *line) {
    long number = -1;
    for (int column = 0; column < SIZE_COLUMN; column++) {
        line += strspn(line, " \t");
        if (*line < '0' || *line > '9')
            return -1;
        number = strtol(line, NULL, 10);
        line += strcspn(line, " \t");
    }
    return number <= HG_MAX_RANKS ? (int)number : -1;
}

static struct section *current(struct reading *r) {
    return r->sections.count ? &r->sections.items[r->sections.count - 1] : NULL;
}

static void end_count(struct reading *r) {
    struct section *section = current(r);
    if (section && r->unlisted)
        section->unnamed = HG_MAX(section->unnamed, r->shared.launches);
    r->unlisted = 0;
    r->shared = (struct mention){0};
}

static void begin_section(struct reading *r, uint64_t hash, int size) {
    end_count(r);
    *ADD(r->sections) = (struct section){hash, size, .fewest = UINT64_MAX};
}

static void read_section_line(struct reading *r, struct section *section, const char *line) {
    bool names_rank = hg_starts_with(line, "Rank "), has_count = strstr(line, " launched ") != NULL;
    if (has_count || strstr(line, " reported ")) {
        end_count(r);
        r->shared.launches = number_after(line, "up to operation ");
        r->shared.error = error_in(line);
    }
    if (has_count) {
        r->unlisted = names_rank ? 1 : strtoul(line, NULL, 10);
        section->most = HG_MAX(section->most, r->shared.launches);
        if (r->shared.launches < section->fewest) {
            section->fewest = r->shared.launches;
            section->at_fewest = r->unlisted;
        }
    }
    uint64_t rank = number_after(line, "Rank ");
    if (!names_rank || rank >= (uint64_t)section->size)
        return;
    struct mention *mention = ADD(section->mentions);
    *mention = r->shared;
    mention->rank = (int)rank;
    mention->lost = r->in_lost;
    read_process(line, mention);
    r->unlisted -= r->unlisted > 0;
}

static void read_line(struct reading *r, const char *line) {
    const char *hash = strchr(line, '(');
    if (line[0] == '#' && hash && line[1] >= '0' && line[1] <= '9') {
        size_t group = strtoul(line + 1, NULL, 10);
        begin_section(r, strtoull(hash + 1, NULL, 16),
                      group < r->group_sizes.count ? r->group_sizes.items[group] : 0);
        r->in_lost = hg_ends_with(line, "INCOMPLETE");
        r->in_dead = false;
    } else if (hg_starts_with(line, "Communicators") || strcmp(line, "Errors") == 0) {
        r->in_table = line[0] == 'C';
    } else if (strcmp(line, "DEAD") == 0 || strcmp(line, "Warnings") == 0) {
        r->in_dead = line[0] == 'D';
        r->is_whole |= line[0] == 'W';
    } else if (r->in_dead && hg_starts_with(line, "Process ")) {
        struct mention process;
        read_process(line, &process);
        hg_map_put(&r->dead, process_key(&process), r);
    } else if (current(r) && hg_ends_with(line, "operation counts")) {
        begin_section(r, current(r)->hash, current(r)->size);
        current(r)->has_counts = true;
    } else if (current(r)) {
        read_section_line(r, current(r), line);
    } else if (r->in_table && size_in_row(line) >= 0) {
        *ADD(r->group_sizes) = size_in_row(line);
    } else if (r->in_totals) {
        long gpus = strtol(line + strlen(line) - last_word_size(line), NULL, 10);
        r->rank_count = gpus > 0 && gpus <= HG_MAX_RANKS ? (int)gpus : 0;
    }
    r->in_totals = hg_starts_with(line, "(total)");
}

static bool is_named_last(const struct section *section, const struct mention *mention) {
    return section->has_counts && mention->launches == section->fewest;
}

// A rank that is behind on the whole job may be waiting on a smaller communicator, where it need
// not be named. That is ruled out only if it is behind on each of those too.
static bool may_wait_elsewhere(const struct reading *r, const struct mention *suspect) {
    HG_EACH(section, r->sections) {
        bool behind = section->size == r->rank_count || !section->has_counts;
        HG_EACH(mention, section->mentions)
            behind |=
                is_named_last(section, mention) && process_key(mention) == process_key(suspect);
        if (!behind)
            return true;
    }
    return false;
}

static bool names_its_culprits(const struct reading *r, const struct section *section) {
    size_t named = 0;
    HG_EACH(mention, section->mentions) {
        if (is_named_last(section, mention) && !may_wait_elsewhere(r, mention))
            named++;
    }
    return section->size == r->rank_count && named == section->at_fewest;
}

static void note_unplaced(const struct section *section, struct hg_evidence *evidence) {
    struct hg_words who = hg_words("%zu ranks that RAS does not name are", section->at_fewest);
    HG_EACH(mention, section->mentions) {
        if (is_named_last(section, mention))
            who = hg_words("process %d on %s%s", mention->pid, mention->host,
                           section->at_fewest > 1 ? " and others are" : " is");
    }
    if (evidence->notes.count < MAX_NOTES)
        hg_add_note(evidence,
                    hg_format("On communicator %016llx of %d ranks, %s behind. The text cannot say "
                              "whose fault that is; `ncclras -f json` can.",
                              (unsigned long long)section->hash, section->size, who.text));
}

static struct hg_comm *comm_at(const struct hg_ras_report *report, int rank, size_t number) {
    return &report->processes.items[rank]->snapshot.comms.items[number - 1];
}

static void apply_section(const struct reading *r, const struct section *section,
                          struct hg_ras_report *report, struct hg_map *numbers, bool trusted) {
    size_t number = (uintptr_t)hg_map_get(numbers, section->hash);
    for (int rank = 0; !number && rank < r->rank_count; rank++) {
        struct hg_comm *comm = hg_foreign_comm(report->processes.items[rank],
                                               hg_mix(section->hash, 1) | 1, rank, r->rank_count);
        comm->library_hash = section->hash;
        hg_map_put(numbers, section->hash, (void *)(uintptr_t)comm->number);
    }
    number = (uintptr_t)hg_map_get(numbers, section->hash);
    for (int rank = 0; trusted && rank < r->rank_count; rank++)
        comm_at(report, rank, number)->collectives.issued += section->unnamed;
    HG_EACH(mention, section->mentions) {
        struct hg_process *process = &report->processes.items[mention->rank]->snapshot.process;
        struct hg_comm *comm = comm_at(report, mention->rank, number);
        process->pid = mention->pid;
        HG_SET_TEXT(process->host, mention->host);
        if (mention->lost)
            process->fate = hg_map_get(&r->dead, process_key(mention)) ? HG_DEAD : HG_FROZEN;
        comm->error = mention->error ? mention->error : comm->error;
        comm->collectives.issued += trusted ? mention->launches - section->unnamed : 0;
    }
}

static void build_report(const struct reading *r, const char *path, struct hg_haul *haul) {
    struct hg_ras_report *report = hg_ras_report_new(haul);
    *report = (struct hg_ras_report){
        .job_key = (uint64_t)r->rank_count, .rank_count = r->rank_count, .is_text = true};
    for (int rank = 0; rank < r->rank_count; rank++) {
        struct hg_process *process = &hg_ras_add_process(report, path)->snapshot.process;
        process->rank = rank;
        process->world_size = r->rank_count;
    }
    // Leaving out one list of counts could hide what a rank that is behind in another waits for.
    bool trusted = true;
    HG_EACH(section, r->sections)
        trusted &= !section->has_counts || section->size != r->rank_count ||
                   names_its_culprits(r, section);
    struct hg_map numbers = {0};
    HG_EACH(section, r->sections) {
        if (section->size == r->rank_count)
            apply_section(r, section, report, &numbers, trusted && section->has_counts);
        if (section->has_counts && (!trusted || section->size != r->rank_count))
            note_unplaced(section, report->processes.items[0]);
    }
    hg_map_free(&numbers);
}

static enum hg_likeness recognize(const struct hg_input *input) {
    return hg_input_has(input, TITLE) && hg_input_has(input, "NCCL version") ? HG_SURELY
                                                                             : HG_UNLIKE;
}

static bool read_file(struct hg_input *input, struct hg_haul *haul, struct hg_error *error) {
    if (!hg_input_all(input))
        return false;
    for (size_t i = 0; i < input->size; i++) // a crash can leave NULs in a log
        input->text[i] = input->text[i] ? input->text[i] : ' ';
    char *last = input->text; // a script that polls appends its reports
    for (char *at = last; (at = strstr(at, TITLE)); at++)
        last = at;
    struct reading r = {0};
    for (char *rest, *line = strtok_r(last, "\r\n", &rest); line;
         line = strtok_r(NULL, "\r\n", &rest)) {
        for (size_t size = strlen(line); size && strchr(" \t", line[size - 1]); size--)
            line[size - 1] = '\0';
        read_line(&r, line + strspn(line, " \t"));
    }
    end_count(&r);
    bool usable = r.is_whole && r.rank_count > 0;
    if (usable)
        build_report(&r, input->path, haul);
    else
        hg_fail(error, r.is_whole ? "it is a RAS report whose job summary gives no GPUs"
                                  : "it is cut short");
    HG_EACH(section, r.sections)
        free(section->mentions.items);
    free(r.sections.items);
    free(r.group_sizes.items);
    hg_map_free(&r.dead);
    return usable;
}

const struct hg_reader hg_ras_text_reader = {recognize, read_file};
