#include "readers.h"

#include "dump.h"
#include "flight.h"
#include "merge.h"
#include "ras.h"
#include "sightings.h"
#include "signature.h"

#include <ctype.h>
#include <errno.h>
#include <fts.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_THREADS = 32,
    FILES_PER_THREAD = 16,
};

// The first that is not unlike a file reads it. Logs come last, since any text may be one.
static const struct hg_reader *const readers[] = {
    &hg_dump_reader,      &hg_flight_pickle_reader, &hg_flight_json_reader, &hg_ras_json_reader,
    &hg_comm_dump_reader, &hg_ras_text_reader,      &hg_proxy_log_reader};

struct file {
    char *path;
    bool expected; // the user gave this very file, or it looks like evidence
    bool is_dump;  // it was read, and others with such a name should be too
    char *problem;
    struct hg_haul found;
};

struct work {
    HG_ARRAY(struct file) files;
    size_t next;
};

static void read_file(struct file *file) {
    struct hg_input *input = NEW(struct hg_input, 1);
    struct hg_error error = {HG_NO_KNOWN_FORMAT};
    const struct hg_reader *reader = NULL;
    enum hg_likeness likeness = HG_UNLIKE;
    bool opened = hg_input_open(input, file->path), empty = !input->size;
    for (size_t i = 0; opened && !empty && !reader && i < HG_COUNT(readers); i++)
        if ((likeness = readers[i]->recognize(input)))
            reader = readers[i];
    bool used = reader && reader->read(input, &file->found, &error);
    file->is_dump = used && likeness == HG_SURELY;
    file->expected |=
        likeness == HG_SURELY || input->failed || hg_ends_with(file->path, HG_DUMP_SUFFIX);
    if (!used)
        file->problem = hg_format("%s", input->failed ? input->error.text
                                        : empty       ? "it is empty"
                                                      : error.text);
    hg_input_close(input);
    free(input);
}

static void *read_files(void *argument) {
    struct work *work = argument;
    for (size_t i; (i = HG_ADD(work->next, 1) - 1) < work->files.count;)
        read_file(&work->files.items[i]);
    return NULL;
}

static int compare_names(const FTSENT **left, const FTSENT **right) {
    return strcmp((*left)->fts_name, (*right)->fts_name);
}

static void list_files(char *path, struct work *work, struct hg_dossier *dossier) {
    FTS *walk = fts_open((char *[]){path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, compare_names);
    if (!walk) {
        hg_add_problem(dossier, path, strerror(errno));
        return;
    }
    for (FTSENT *entry; (entry = fts_read(walk));) {
        bool named = entry->fts_level == 0;
        int kind = entry->fts_info;
        if (!named && entry->fts_name[0] == '.') // a dump that is still being written, for one
            fts_set(walk, entry, FTS_SKIP);
        else if (kind == FTS_F || (named && kind == FTS_DEFAULT))
            *ADD(work->files) = (struct file){hg_format("%s", entry->fts_path), named};
        else if (kind == FTS_NS || kind == FTS_DNR || kind == FTS_ERR ||
                 (named && kind == FTS_SLNONE))
            hg_add_problem(dossier, entry->fts_path,
                           strerror(entry->fts_errno ? entry->fts_errno : ENOENT));
    }
    fts_close(walk);
}

static size_t thread_count(size_t files) {
    cpu_set_t cpus;
    size_t available = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
    return HG_MIN(HG_MIN(available, MAX_THREADS), files / FILES_PER_THREAD + 1);
}

// Equal for file names that differ only in their numbers.
static uint64_t name_pattern(const char *path) {
    uint64_t hash = 0;
    for (const char *at = hg_basename(path); *at; at++)
        if (!isdigit((unsigned char)*at))
            hash = hg_mix(hash, (unsigned char)*at);
    return hash;
}

// A rank that was killed while it dumped leaves too little to know the file by, except its name.
static void name_problems(const struct work *work, struct hg_dossier *dossier) {
    struct hg_map patterns = {0};
    HG_EACH(file, work->files) {
        if (file->is_dump)
            hg_map_put(&patterns, name_pattern(file->path), file);
    }
    HG_EACH(file, work->files) {
        if (file->problem && (file->expected || hg_map_get(&patterns, name_pattern(file->path))))
            hg_add_problem(dossier, file->path, file->problem);
    }
    hg_map_free(&patterns);
}

#define MOVE_ALL(into, from)                                                                       \
    do {                                                                                           \
        HG_EACH(item, from)                                                                        \
            *ADD(into) = *item;                                                                    \
        free((from).items);                                                                        \
    } while (0)

static void assemble(struct work *work, struct hg_dossier *dossier) {
    struct hg_haul all = {0};
    HG_EACH(file, work->files) {
        hg_dossier_merge(dossier, &file->found.dossier);
        MOVE_ALL(all.flights, file->found.flights);
        MOVE_ALL(all.sightings, file->found.sightings);
        MOVE_ALL(all.ras_reports, file->found.ras_reports);
    }
    struct hg_dossier flights = {0}, sightings = {0}, ras = {0};
    hg_assemble_flights(&all.flights, &all.sightings, &flights);
    hg_assemble_sightings(&all.sightings, &sightings);
    hg_assemble_ras(&all.ras_reports, &ras);
    // From the kind that tells most to the one that tells least.
    hg_merge_kind(dossier, &flights);
    hg_merge_kind(dossier, &sightings);
    hg_merge_kind(dossier, &ras);
}

void hg_read_paths(char *const *paths, size_t count, struct hg_dossier *dossier) {
    struct work work = {0};
    for (size_t i = 0; i < count; i++)
        list_files(paths[i], &work, dossier);
    struct hg_memberships memberships = {PTHREAD_MUTEX_INITIALIZER};
    HG_EACH(file, work.files)
        file->found.memberships = &memberships;
    pthread_t threads[MAX_THREADS];
    size_t started = 0, wanted = thread_count(work.files.count);
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, read_files, &work) == 0)
        started++;
    read_files(&work);
    while (started)
        pthread_join(threads[--started], NULL);
    name_problems(&work, dossier);
    assemble(&work, dossier);
    hg_memberships_free(&memberships);
    HG_EACH(file, work.files) {
        free(file->problem);
        free(file->path);
    }
    free(work.files.items);
}
