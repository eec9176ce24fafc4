// Warnings that arise where they cannot be printed: on the dumping thread, which has no standard
// error, or in a signal handler. Each trouble is told once.
#pragma once

#include "text.h"

enum hg_trouble {
    HG_RING_TROUBLE,
    HG_FOLDER_TROUBLE,
    HG_TROUBLES,
};

HG_PRINTF(2) void hg_complain(enum hg_trouble trouble, const char *format, ...);

// Prints what has not been printed, unless that would block. Safe in a signal handler.
void hg_print_complaints(void);

// For a forked child.
void hg_forget_complaints(void);
