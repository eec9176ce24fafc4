// Tells the user's Python files from the layers between them and NCCL.
#pragma once

enum hg_origin {
    HG_ORIGIN_USER,
    HG_ORIGIN_FRAMEWORK,
    HG_ORIGIN_STANDARD_LIBRARY,
    HG_ORIGIN_TRAMPOLINE, // the interpreter's own glue, which tracebacks hide too
};

enum hg_origin hg_origin_of(const char *path);
