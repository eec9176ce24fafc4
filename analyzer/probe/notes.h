// What the probe tells `hangar doctor`: lines of a key, a space and a value, in the file that this
// variable names.
#pragma once

#define HG_NOTES_VARIABLE "HANGAR_DOCTOR_NOTES"
// If it is set, the probe runs as soon as it is loaded, so the program never reaches its own code.
#define HG_AT_START_VARIABLE "HANGAR_DOCTOR_AT_START"

#define HG_NOTE_FRAMEWORK "framework"       // the Python package whose NCCL was loaded
#define HG_NOTE_WITHOUT_NCCL "without_nccl" // one that was built with none
#define HG_NOTE_MODULE "module"             // each that the program had loaded
#define HG_NOTE_SHIM "shim"                 // Hangar's library, if it is among them
#define HG_NOTE_BY_NAME "by_name"           // the program had no NCCL, so the probe asked for one
#define HG_NOTE_CALLEE "callee"             // the module that the program's NCCL calls go to
#define HG_NOTE_VERSION "version"
#define HG_NOTE_REFUSAL "refusal"           // why no communicator could be made
#define HG_NOTE_PLUGIN_ERROR "plugin_error" // why the job's own profiler plugin does not load
#define HG_NOTE_LATER_MODULE "later_module" // each that was loaded in the end
#define HG_NOTE_END "end"
