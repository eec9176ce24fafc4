// The signal that asks for a dump, and a note of the signal that kills the process.
#pragma once

void hg_signals_install(void);
