// Lets Python programs reach the inspection through ctypes, the way they reach NCCL.
#include <json-c/json.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "callsite.h"
#include "inspect.h"

#define EXPORT __attribute__((visibility("default")))

EXPORT uint64_t probe_site(struct hg_place *place);
EXPORT uint64_t probe_site_of_new_thread(struct hg_place *place);
EXPORT uint64_t probe_key(int repeats);
EXPORT void probe_inspect(void);
EXPORT void probe_hold_gil_and_inspect(void);
EXPORT void probe_report_at_exit(void);

static void print_site(const char *moment) {
    struct hg_place place;
    probe_site(&place);
    printf("{\"moment\":\"%s\",\"line\":%u}\n", moment, place.line);
}

// When the probe is preloaded, this runs before the interpreter is initialised.
__attribute__((constructor)) static void prepare(void) {
    hg_inspect_prepare();
    if (getenv("PROBE_REPORT_AT_START")) {
        print_site("start");
        probe_inspect();
    }
}

__attribute__((noinline)) uint64_t probe_site(struct hg_place *place) {
    hg_callsite_describe(__builtin_return_address(0), place);
    return hg_callsite_key(__builtin_return_address(0));
}

static void *call_without_python(void *place) {
    return probe_site(place) ? place : NULL;
}

uint64_t probe_site_of_new_thread(struct hg_place *place) {
    pthread_t thread;
    void *result = NULL;
    if (pthread_create(&thread, NULL, call_without_python, place) == 0)
        pthread_join(thread, &result);
    return result != NULL;
}

uint64_t probe_key(int repeats) {
    uint64_t key = 0;
    while (repeats-- > 0)
        key = hg_callsite_key(__builtin_return_address(0));
    return key;
}

static void *print_inspection(void *unused) {
    pthread_setname_np(pthread_self(), "hangar-probe");
    struct hg_activity *earlier = hg_activity_sample();
    struct json_object *inspection = hg_inspect(earlier);
    puts(json_object_to_json_string_ext(inspection, JSON_C_TO_STRING_PLAIN));
    fflush(stdout);
    json_object_put(inspection);
    hg_activity_free(earlier);
    return unused;
}

void probe_inspect(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, print_inspection, NULL) == 0)
        pthread_join(thread, NULL);
}

// Called through ctypes.PyDLL, which keeps the GIL. It is never given back.
void probe_hold_gil_and_inspect(void) {
    probe_inspect();
    _exit(0);
}

static void report_at_exit(void) {
    print_site("exit");
    probe_inspect();
}

void probe_report_at_exit(void) {
    atexit(report_at_exit);
}
