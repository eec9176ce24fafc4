#include "readers.h"

#include "dump.h"
#include "support/words.h"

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

static const struct hg_reader *const readers[] = {&hg_dump_reader};

struct file {
    char *path;
    bool named; // the user gave this very file, and so expects it to be used
    struct hg_dossier found;
};

struct work {
    HG_ARRAY(struct file) files;
    size_t next;
};

static void add_problem(struct hg_dossier *dossier, const char *path, const char *why) {
    char *problem = *ADD(dossier->problems) = hg_format("%s: %s", path, why);
    hg_copy_text(problem, strlen(problem) + 1, problem);
}

static void read_file(struct file *file) {
    struct hg_input *input = NEW(struct hg_input, 1);
    struct hg_error error = {"it is in no format that Hangar reads"};
    const struct hg_reader *reader = NULL;
    bool opened = hg_input_open(input, file->path);
    for (size_t i = 0; opened && !reader && i < HG_COUNT(readers); i++)
        if (readers[i]->recognizes(input))
            reader = readers[i];
    bool expected =
        reader || file->named || input->failed || hg_ends_with(file->path, HG_DUMP_SUFFIX);
    if (expected && !(reader && reader->read(input, &file->found, &error)))
        add_problem(&file->found, file->path,
                    input->failed ? input->error.text
                    : input->size ? error.text
                                  : "it is empty");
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
        add_problem(dossier, path, strerror(errno));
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
            add_problem(dossier, entry->fts_path,
                        strerror(entry->fts_errno ? entry->fts_errno : ENOENT));
    }
    fts_close(walk);
}

static size_t thread_count(size_t files) {
    cpu_set_t cpus;
    size_t available = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
    return HG_MIN(HG_MIN(available, MAX_THREADS), files / FILES_PER_THREAD + 1);
}

void hg_read_paths(char *const *paths, size_t count, struct hg_dossier *dossier) {
    struct work work = {0};
    for (size_t i = 0; i < count; i++)
        list_files(paths[i], &work, dossier);
    pthread_t threads[MAX_THREADS];
    size_t started = 0, wanted = thread_count(work.files.count);
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, read_files, &work) == 0)
        started++;
    read_files(&work);
    while (started)
        pthread_join(threads[--started], NULL);
    HG_EACH(file, work.files) {
        hg_dossier_merge(dossier, &file->found);
        free(file->path);
    }
    free(work.files.items);
}
