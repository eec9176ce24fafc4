#include "commands/command.h"

#include <stdio.h>
#include <string.h>

static const struct hg_command *const commands[] = {
    &hg_run_command, &hg_analyze_command, &hg_dump_command, &hg_show_command, &hg_demo_command};

static void print_overview(FILE *out) {
    fputs("Hangar records NCCL jobs, and tells why one has stopped.\n\nUsage: hangar COMMAND "
          "[OPTION...]\n\nCommands:\n",
          out);
    for (size_t i = 0; i < HG_COUNT(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nSettings:\n", out);
    for (size_t i = 0; i < hg_setting_count; i++) {
        const struct hg_setting *setting = &hg_setting_table[i];
        fprintf(out, "  %-16s %s%s%s%s\n", setting->name, setting->help,
                setting->fallback[0] ? " [" : "", setting->fallback,
                setting->fallback[0] ? "]" : "");
    }
    fputs("\nExamples:\n  hangar demo\n  hangar run -- torchrun --nproc-per-node 8 train.py\n  "
          "hangar analyze hangar-dumps\n",
          out);
}

int main(int count, char **arguments) {
    const char *name = count > 1 ? arguments[1] : "";
    if (count < 2 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 ||
        strcmp(name, "help") == 0) {
        print_overview(count < 2 ? stderr : stdout);
        return count < 2 ? HG_EXIT_USAGE : HG_EXIT_OK;
    }
    if (strcmp(name, "--version") == 0)
        return puts("hangar " HANGAR_VERSION) < 0;
    if (strcmp(name, hg_demo_rank_command.name) == 0)
        return hg_invoke(&hg_demo_rank_command, count - 2, arguments + 2);
    for (size_t i = 0; i < HG_COUNT(commands); i++)
        if (strcmp(name, commands[i]->name) == 0)
            return hg_invoke(commands[i], count - 2, arguments + 2);
    for (size_t i = 0; i < HG_COUNT(commands); i++)
        if (hg_is_near_miss(name, commands[i]->name))
            return hg_usage_error(NULL, "there is no command '%s'. Did you mean '%s'?", name,
                                  commands[i]->name);
    return hg_usage_error(NULL, "there is no command '%s'.", name);
}
