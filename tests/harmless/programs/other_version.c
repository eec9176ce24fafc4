// The reference backend, claiming to be the version in PRETENDED_VERSION.
#include <stdlib.h>

__attribute__((visibility("default"))) int ncclGetVersion(int *version);

int ncclGetVersion(int *version) {
    const char *text = getenv("PRETENDED_VERSION");
    *version = text ? (int)strtol(text, NULL, 10) : 0;
    return 0;
}
