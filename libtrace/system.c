#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// A raw call, since the C library's would act on a cancellation of one of the job's threads. The
// end is fixed beforehand, so that a stream of signals cannot put it off.
void hg_sleep_us(uint64_t duration_us) {
    int saved = errno;
    uint64_t end_us = hg_clock_us(CLOCK_MONOTONIC) + duration_us + 1;
    struct timespec end = {(time_t)(end_us / HG_SECOND), (long)(end_us % HG_SECOND * 1000)};
    while (syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) != 0 &&
           errno == EINTR) {
    }
    errno = saved;
}

int hg_above_stdio(int fd) {
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), saved = errno;
    close(fd);
    errno = saved;
    return moved;
}

bool hg_read_text(const char *path, char *text, size_t size) {
    text[0] = '\0';
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, size - 1);
    close(fd);
    if (length < 0)
        return false;
    text[length] = '\0';
    return true;
}

// Another user's link in a folder such as /tmp, which would send our files where that user likes.
static bool is_planted_link(const char *path) {
    char parent[PATH_MAX];
    struct stat link, folder;
    if (lstat(path, &link) != 0 || !S_ISLNK(link.st_mode) || !link.st_uid ||
        link.st_uid == geteuid())
        return false;
    snprintf(parent, sizeof parent, "%.*s.", (int)(hg_basename(path) - path), path);
    return stat(parent, &folder) != 0 ||
           ((folder.st_mode & S_IWOTH) && folder.st_uid != link.st_uid);
}

static bool make_one_folder(const char *path, mode_t mode, struct hg_error *error) {
    struct stat status;
    if (is_planted_link(path))
        return hg_fail(error, "%s is another user's link in a public folder", path);
    if (stat(path, &status) != 0) {
        bool made = mkdir(path, mode) == 0;
        if ((!made && errno != EEXIST) || stat(path, &status) != 0)
            return hg_fail(error, "cannot create %s: %s", path, strerror(errno));
        if (made && (status.st_mode & S_IRWXU) != S_IRWXU) // a umask can shut out the owner too
            chmod(path, (status.st_mode & ALLPERMS) | S_IRWXU);
    }
    return S_ISDIR(status.st_mode) || hg_fail(error, "%s is not a folder", path);
}

bool hg_make_folder(const char *path, struct hg_error *error) {
    char partial[PATH_MAX];
    if (snprintf(partial, sizeof partial, "%s", path) >= (int)sizeof partial || !path[0])
        return hg_fail(error, "'%.80s' is not a usable folder name", path);
    for (char *slash = strchr(partial + 1, '/'); slash && slash[1];
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!make_one_folder(partial, 0755, error))
            return false;
        *slash = '/';
    }
    return make_one_folder(path, 0700, error);
}

static void spell_out(const char *path, bool follow_links, char *absolute, size_t size) {
    char known[PATH_MAX] = "", longer[PATH_MAX];
    if (path[0] != '/' && !getcwd(known, sizeof known)) {
        snprintf(absolute, size, "%s", path);
        return;
    }
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (strcmp(known, "/") == 0)
            known[0] = '\0';
        if (length == 2 && hg_starts_with(path, "..")) {
            known[known[0] ? hg_basename(known) - known - 1 : 0] = '\0';
        } else if (length > 1 || path[0] != '.') {
            snprintf(longer, sizeof longer, "%s/%.*s", known, (int)length, path);
            follow_links = follow_links && !is_planted_link(longer); // for hg_make_folder to refuse
            if (!follow_links || !realpath(longer, known))
                memcpy(known, longer, sizeof known);
        }
    }
    snprintf(absolute, size, "%s", known[0] ? known : "/");
}

// The ranks of one job start before and after their folder is made, and must agree on its name.
void hg_absolute_path(const char *path, char *absolute, size_t size) {
    spell_out(path, true, absolute, size);
}

void hg_absolute_path_unchecked(const char *path, char *absolute, size_t size) {
    spell_out(path, false, absolute, size);
}

uint64_t hg_pid_namespace(void) {
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

bool hg_read_process_status(pid_t pid, struct hg_process_status *status) {
    enum {
        STATE = 3,
        FLAGS = 9,
        START_TIME = 22,
        PENDING_SIGNALS = 31,
        EXIT_CODE = 52,
        FLAGS_EXITING_OR_SIGNALED = 0x404,
    };
    char path[64], text[2048];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    char *rest = hg_read_text(path, text, sizeof text) ? strrchr(text, ')') : NULL;
    if (!rest)
        return false;
    rest++;
    *status = (struct hg_process_status){0};
    const char *field;
    for (int number = STATE; (field = strtok_r(NULL, " ", &rest)); number++) {
        if (number == STATE)
            status->state = field[0];
        else if (number == FLAGS)
            status->exiting =
                status->state == 'Z' || (strtoul(field, NULL, 10) & FLAGS_EXITING_OR_SIGNALED);
        else if (number == PENDING_SIGNALS) // any fatal signal shows as SIGKILL in every thread
            status->exiting |= strtoul(field, NULL, 10) >> (SIGKILL - 1) & 1;
        else if (number == START_TIME)
            status->start_ticks = strtoull(field, NULL, 10);
        else if (number == EXIT_CODE)
            status->wait_status = (int)strtol(field, NULL, 10);
    }
    return true;
}
