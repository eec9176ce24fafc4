// In this library getenv and dlopen do not see the job's world. These do.
#pragma once

const char *hg_job_variable(const char *name);

// NULL unless the job has loaded it.
void *hg_loaded_library(const char *file);
