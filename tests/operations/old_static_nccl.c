// What shows from outside of a framework's library that holds an NCCL from before profiler plugins.
__attribute__((visibility("default"))) const char *const messages[] = {
    "This needs NCCL version 2.19.1 or later", "NCCL version 2.21.5+cuda12.4"};
