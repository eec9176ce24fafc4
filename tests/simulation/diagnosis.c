#include "diagnosis.h"

#include "dump.h"
#include "read/readers.h"

#include <unistd.h>

static void take(struct hg_dossier *dossier, struct hg_evidence **dump) {
    if (*dump)
        *ADD(dossier->evidence) = *dump;
    *dump = NULL;
}

static bool write_dumps(const struct hg_dossier *dossier, const char *folder, hg_strings *paths,
                        struct hg_error *error) {
    if (!hg_make_folder(folder, error))
        return false;
    HG_EACH(evidence, dossier->evidence) {
        char path[PATH_MAX];
        hg_dump_path(folder, &(*evidence)->snapshot, path);
        if (!hg_dump_write(path, &(*evidence)->snapshot, &(*evidence)->detail, error))
            return false;
        *ADD(*paths) = hg_format("%s", path);
    }
    return true;
}

bool sim_diagnose(struct sim_job *job, const char *folder, bool keep,
                  struct sim_diagnosis *diagnosis) {
    *diagnosis = (struct sim_diagnosis){0};
    struct hg_dossier *dossier = &diagnosis->dossier;
    HG_EACH(process, job->processes) {
        take(dossier, &process->dump);
        take(dossier, &process->failure_dump);
    }
    hg_strings paths = {0};
    bool usable = !folder || write_dumps(dossier, folder, &paths, &diagnosis->error);
    if (folder && usable) {
        hg_dossier_free(dossier);
        hg_read_paths(paths.items, paths.count, dossier);
        if (dossier->problems.count)
            usable = hg_fail(&diagnosis->error, "%s", dossier->problems.items[0]);
    }
    usable = usable && hg_analyze(dossier, 0, &diagnosis->analysis, &diagnosis->error);
    for (size_t i = 0; !keep && i < paths.count; i++)
        unlink(paths.items[i]);
    hg_strings_free(&paths);
    return usable;
}

void sim_diagnosis_free(struct sim_diagnosis *diagnosis) {
    hg_analysis_free(&diagnosis->analysis);
    hg_dossier_free(&diagnosis->dossier);
}
