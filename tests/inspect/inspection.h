// Takes inspections the way the recorder does, and looks things up in them.
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <sys/types.h>

#include "inspect.h"

// Both run on a thread whose name begins with "hangar".
struct json_object *inspect_aside(const struct hg_activity *earlier);
struct json_object *inspect_at_once(void);

// The element of `threads` or `children` with this id, or NULL.
struct json_object *thread_of(struct json_object *inspection, pid_t tid);
struct json_object *child_of(struct json_object *inspection, pid_t pid);

// -1 and "" where the key is missing.
int64_t number_at(struct json_object *object, const char *key);
const char *text_at(struct json_object *object, const char *key);
size_t length_at(struct json_object *object, const char *key);
bool has_note(struct json_object *inspection, const char *part);

// Whether running threads get native stacks here.
bool can_sample(void);
