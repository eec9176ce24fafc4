// Turns foreign bytes into valid UTF-8 of a bounded size.
#pragma once

#include "text.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

// Both replace each invalid byte with '?', cut between characters, and terminate `into`.
void hg_text_head(char *into, size_t size, const char *text);
void hg_text_tail(char *into, size_t size, const char *text);
