#include "inspection.h"

#include <pthread.h>
#include <string.h>

#include "sampler.h"

static void *inspect_as_hangar(void *earlier) {
    pthread_setname_np(pthread_self(), "hangar-test");
    return hg_inspect(earlier);
}

struct json_object *inspect_aside(const struct hg_activity *earlier) {
    pthread_t thread;
    void *inspection = NULL;
    if (pthread_create(&thread, NULL, inspect_as_hangar, (void *)earlier) == 0)
        pthread_join(thread, &inspection);
    return inspection;
}

struct json_object *inspect_at_once(void) {
    struct hg_activity *earlier = hg_activity_sample();
    struct json_object *inspection = inspect_aside(earlier);
    hg_activity_free(earlier);
    return inspection;
}

static struct json_object *element_with(struct json_object *inspection, const char *list,
                                        const char *key, pid_t id) {
    for (size_t i = 0; i < length_at(inspection, list); i++) {
        struct json_object *element =
            json_object_array_get_idx(json_object_object_get(inspection, list), i);
        if (number_at(element, key) == id)
            return element;
    }
    return NULL;
}

struct json_object *thread_of(struct json_object *inspection, pid_t tid) {
    return element_with(inspection, "threads", "tid", tid);
}

struct json_object *child_of(struct json_object *inspection, pid_t pid) {
    return element_with(inspection, "children", "pid", pid);
}

int64_t number_at(struct json_object *object, const char *key) {
    struct json_object *value = json_object_object_get(object, key);
    return value ? json_object_get_int64(value) : -1;
}

const char *text_at(struct json_object *object, const char *key) {
    struct json_object *value = json_object_object_get(object, key);
    return value ? json_object_get_string(value) : "";
}

size_t length_at(struct json_object *object, const char *key) {
    struct json_object *array = json_object_object_get(object, key);
    return array ? json_object_array_length(array) : 0;
}

bool has_note(struct json_object *inspection, const char *part) {
    return strstr(text_at(inspection, "notes"), part) != NULL;
}

bool can_sample(void) {
#ifdef __SANITIZE_THREAD__
    return false; // it holds signals back until the thread calls into it
#else
    if (hg_sampler_begin())
        return false;
    hg_sampler_end();
    return true;
#endif
}
