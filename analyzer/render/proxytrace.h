// Prints proxy records as the lines of RCCL's ProxyTrace, for the tools that read those.
#pragma once

#include "model/evidence.h"

#include <stdio.h>

// Those under way, after the last `finished` that have ended. A field that we cannot know is "?".
void hg_render_proxytrace(FILE *out, struct hg_evidence *evidence, size_t finished);
