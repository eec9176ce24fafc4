#include "command.h"

#include "support/words.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int hg_usage_error(const struct hg_command *command, const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    hg_warn("%s\nSee `hangar %s%s--help`.", message, command ? command->name : "",
            command ? " " : "");
    return HG_EXIT_USAGE;
}

static int print_help(const struct hg_command *command) {
    printf("Usage: hangar %s [OPTION...] %s\n\n%s.\n\nOptions:\n", command->name, command->operands,
           command->summary);
    for (const struct hg_option *option = command->options; option->name; option++)
        printf("  --%-18s %s%s\n",
               hg_words("%s %s", option->name, option->argument ? option->argument : "").text,
               option->help, option->variable ? hg_words(" (%s)", option->variable).text : "");
    printf("  --%-18s %s\n\n%s", "help", "Print this text", command->details);
    return HG_EXIT_OK;
}

static int find_option(const struct hg_command *command, const char *name) {
    for (int i = 0; command->options[i].name; i++)
        if (strcmp(command->options[i].name, name) == 0)
            return i;
    return -1;
}

static int refuse_option(const struct hg_command *command, const char *argument, const char *name) {
    for (const struct hg_option *option = command->options; option->name; option++)
        if (hg_is_near_miss(name, option->name))
            return hg_usage_error(command, "there is no option %s. Did you mean --%s?", argument,
                                  option->name);
    return hg_usage_error(command, "there is no option %s.", argument);
}

// Returns how many arguments it took, or 0 after a message.
static int take_option(struct hg_invocation *invocation, char **arguments) {
    const struct hg_command *command = invocation->command;
    const char *start = arguments[0] + strspn(arguments[0], "-"), *equals = strchr(start, '=');
    struct hg_words name = hg_words("%.*s", (int)strcspn(start, "="), start);
    int index = start == arguments[0] + 2 ? find_option(command, name.text) : -1;
    if (index < 0)
        return refuse_option(command, arguments[0], name.text), 0;
    const struct hg_option *option = &command->options[index];
    const char *value = !option->argument ? "1" : equals ? equals + 1 : arguments[1];
    if (!value || !*value || (option->argument && !equals && strcmp(value, "--") == 0))
        return hg_usage_error(command, "--%s needs a value.", option->name), 0;
    if (equals && !option->argument)
        return hg_usage_error(command, "--%s takes no value.", option->name), 0;
    invocation->values[index] = value;
    if (option->variable)
        setenv(option->variable, value, true);
    return option->argument && !equals ? 2 : 1;
}

int hg_invoke(const struct hg_command *command, int count, char **arguments) {
    // Operands are gathered at the front of the same list, which they never overtake.
    struct hg_invocation invocation = {.command = command, .operands = arguments};
    bool options_over = false;
    for (int at = 0, taken; at < count; at += taken) {
        char *argument = arguments[at];
        taken = 1;
        if (options_over || argument[0] != '-' || !argument[1]) {
            arguments[invocation.operand_count++] = argument;
            options_over |= command->runs_program;
        } else if (strcmp(argument, "--") == 0) {
            options_over = true;
        } else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            return print_help(command);
        } else if (!(taken = take_option(&invocation, arguments + at))) {
            return HG_EXIT_USAGE;
        }
    }
    arguments[invocation.operand_count] = NULL;
    return command->run(&invocation);
}

const char *hg_option(const struct hg_invocation *invocation, const char *name) {
    int index = find_option(invocation->command, name);
    return index < 0 ? NULL : invocation->values[index];
}

bool hg_number_option(const struct hg_invocation *invocation, const char *name, long low, long high,
                      long *value) {
    const char *text = hg_option(invocation, name);
    if (!text || hg_parse_int(text, low, high, value))
        return true;
    hg_usage_error(invocation->command, "--%s is '%s', but must be a number from %ld to %ld.", name,
                   text, low, high);
    return false;
}

bool hg_command_settings(struct hg_settings *settings) {
    struct hg_error error;
    if (hg_settings_load(settings, &error))
        return true;
    hg_warn("%s", error.text);
    return false;
}

char *hg_installed_path(const char *relative) {
    char prefix[PATH_MAX] = "";
    if (readlink("/proc/self/exe", prefix, sizeof prefix - 1) < 0)
        return hg_format("%s", relative);
    for (int up = 0; up < 2 && strchr(prefix, '/'); up++)
        *strrchr(prefix, '/') = '\0';
    return hg_format("%s/%s", prefix, relative);
}
