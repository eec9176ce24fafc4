// What this process is doing: threads, stacks, children, and their CPU and I/O progress.
// Nothing here takes the GIL, uses ptrace or interrupts one of the job's system calls.
#pragma once

struct json_object;
struct hg_activity;

// Reads the CPU and I/O counters of this process, its threads and its descendants.
// NULL if it cannot.
struct hg_activity *hg_activity_sample(void);
void hg_activity_free(struct hg_activity *activity);

// The dump's `inspection` object (see schemas/dump.schema.json), with progress counted since
// `earlier`. If that is NULL, takes its own first sample a moment before. Threads whose name
// begins with "hangar" are left out, unless it is the name of the program itself.
struct json_object *hg_inspect(const struct hg_activity *earlier);

// Finds the interpreter and what else hg_inspect needs. This may take the dynamic loader's lock,
// so it runs once on one of the job's threads, and hg_inspect never has to. Until it has run,
// call sites are native ones. Calling it again picks up libraries that were loaded since.
void hg_inspect_prepare(void);
