// Text from dumps, rings and file names is other people's. These keep it text: each byte of a
// control character, a bidi override or invalid UTF-8 becomes '?', so a line stays one line.
#pragma once

#include "words.h"

#include <stdarg.h>
#include <stdio.h>

// The caller frees them.
char *hg_safe_vformat(const char *format, va_list arguments);
HG_PRINTF(1) char *hg_safe_format(const char *format, ...);

// For a function whose own `...` follows `format`.
#define HG_SAFE_FORMAT_INTO(place, format)                                                         \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        (place) = hg_safe_vformat(format, arguments);                                              \
        va_end(arguments);                                                                         \
    } while (0)

// What fits of it.
struct hg_words hg_say_safely(const char *text);

// Adds the newline, and drops trailing spaces.
HG_PRINTF(2) void hg_print_safe_line(FILE *out, const char *format, ...);
// As hg_warn.
HG_PRINTF(1) void hg_warn_safely(const char *format, ...);

// Whether it is a terminal that shows colours, and NO_COLOR is not set.
bool hg_wants_colour(FILE *out);
