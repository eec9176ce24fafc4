// `hangar doctor` loads this into the job's program. It uses NCCL there as the job would, notes
// what happened, and ends the process.
#include "notes.h"

#include <nccl.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIND(name) ((__typeof__(name) *)find(#name))

static int notes;
static void *nccl;

static void note(const char *key, const char *value) {
    dprintf(notes, "%s %.*s\n", key, (int)strcspn(value, "\n"), value);
}

// The program itself has an empty name.
static void note_file(const char *key, const char *name) {
    char path[PATH_MAX];
    if (realpath(name[0] ? name : "/proc/self/exe", path))
        note(key, path);
}

static int note_module(struct dl_phdr_info *info, size_t size, void *key) {
    (void)size;
    note_file(key, info->dlpi_name);
    return 0;
}

static void note_owner(const char *key, const void *address) {
    Dl_info info;
    struct link_map *module;
    if (address && dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP))
        note_file(key, module->l_name);
}

static void *find(const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    return found || !nccl ? found : dlsym(nccl, name);
}

static void try_communicator(void) {
    ncclUniqueId id;
    ncclComm_t comm;
    ncclResult_t result = FIND(ncclGetUniqueId)(&id);
    if (result == ncclSuccess)
        result = FIND(ncclCommInitRank)(&comm, 1, id, 0);
    if (result == ncclSuccess)
        return;
    const char *cause = find("ncclGetLastError") ? FIND(ncclGetLastError)(NULL) : NULL;
    note(HG_NOTE_REFUSAL, cause && *cause ? cause : FIND(ncclGetErrorString)(result));
}

// NCCL opens it only for a communicator, which a node without a GPU cannot make.
static void try_named_plugin(void) {
    const char *name = getenv("NCCL_PROFILER_PLUGIN");
    char file[PATH_MAX], why[512];
    if (!name || strcasecmp(name, "none") == 0 || strcasecmp(name, "STATIC_PLUGIN") == 0 ||
        dlopen(name, RTLD_NOW))
        return;
    snprintf(why, sizeof why, "%s", dlerror());
    snprintf(file, sizeof file, "libnccl-profiler-%s.so", name);
    if (!dlopen(file, RTLD_NOW))
        note(HG_NOTE_PLUGIN_ERROR, why);
}

static void try_nccl(void) {
    nccl = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
    if (!find("ncclCommInitRank")) {
        note(HG_NOTE_BY_NAME, "");
        nccl = dlopen("libnccl.so.2", RTLD_LAZY);
    }
    if (!find("ncclGetVersion") || !find("ncclGetUniqueId") || !find("ncclCommInitRank") ||
        !find("ncclGetErrorString"))
        return;
    note_owner(HG_NOTE_CALLEE, find("ncclCommInitRank"));
    int version = 0;
    FIND(ncclGetVersion)(&version);
    dprintf(notes, HG_NOTE_VERSION " %d\n", version);
    try_communicator();
    try_named_plugin();
}

__attribute__((visibility("default"))) void hangar_probe(void);
void hangar_probe(void) {
    const char *path = getenv(HG_NOTES_VARIABLE);
    notes = open(path ? path : "", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    dl_iterate_phdr(note_module, HG_NOTE_MODULE);
    note_owner(HG_NOTE_SHIM, dlsym(RTLD_DEFAULT, "hangar_dump"));
    try_nccl();
    dl_iterate_phdr(note_module, HG_NOTE_LATER_MODULE);
    note(HG_NOTE_END, "");
    syscall(SYS_exit_group,
            0); // past the recorder, which would remove the ring that tells the rest
}

// Preloaded libraries start from the last, which is this one. Opening the others starts them.
static void start_other_preloads(void) {
    const char *preloads = getenv("LD_PRELOAD");
    char *list = strdup(preloads ? preloads : ""), *rest = list;
    for (const char *name; list && (name = strtok_r(NULL, ": ", &rest)) && *rest;)
        dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    free(list);
}

__attribute__((constructor)) static void on_load(void) {
    if (!getenv(HG_AT_START_VARIABLE))
        return;
    unsetenv(HG_AT_START_VARIABLE);
    start_other_preloads();
    hangar_probe();
}
