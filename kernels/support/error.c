#include "support/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    MESSAGE_BYTES = 512
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char latest[MESSAGE_BYTES];

static int wanted_level(void) {
    const char *setting = getenv("NCCL_DEBUG");
    if (!setting)
        return 0;
    if (strcasecmp(setting, "INFO") == 0 || strcasecmp(setting, "TRACE") == 0)
        return LOG_INFO;
    return strcasecmp(setting, "WARN") == 0 ? LOG_WARN : 0;
}

void error_log(int level, unsigned long flags, const char *file, int line, const char *format,
               ...) {
    (void)flags;
    (void)file;
    (void)line;
    if (level > wanted_level())
        return;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "hangar reference [%d] %s %s\n", (int)getpid(),
            level <= LOG_WARN ? "WARN" : "INFO", message);
}

void error_record(const char *format, ...) {
    char message[MESSAGE_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&lock);
    memcpy(latest, message, sizeof latest);
    pthread_mutex_unlock(&lock);
    error_log(LOG_WARN, 0, __FILE__, __LINE__, "%s", message);
}

const char *error_last(void) {
    static _Thread_local char copy[MESSAGE_BYTES];
    pthread_mutex_lock(&lock);
    memcpy(copy, latest, sizeof copy);
    pthread_mutex_unlock(&lock);
    return copy;
}
