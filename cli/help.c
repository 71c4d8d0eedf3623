#include "help.h"

#include <stdio.h>

static void print_options(const char *title, const option *options) {
    enum { HELP_COLUMN = 28 };
    printf("\n%s:\n", title);
    for (; options->name; options++) {
        int width = printf("  --%s %s", options->name, options->value ? options->value : "");
        if (width > HELP_COLUMN - 2) {
            putchar('\n');
            width = 0;
        }
        printf("%*s%s\n", HELP_COLUMN - width, "", options->help);
    }
}

static void print_form(const command *chosen) {
    printf("usage: %s\n\n%s\n", chosen->usage, chosen->about);
    for (const command *const *each = chosen->subcommands; each && *each; each++)
        printf("%s  %-16s %s\n",
               each == chosen->subcommands ? "\nCommands, each with a --help of its own:\n" : "", (*each)->name,
               (*each)->summary);
    for (size_t i = 0; i < MOST_GROUPS && chosen->groups[i].options; i++)
        print_options(chosen->groups[i].title, chosen->groups[i].options);
}

void print_help(const command *chosen) {
    print_form(chosen);
    print_options("Common options", common_options);
    printf("\nExample:\n  %s\n", chosen->example);
    if (chosen->other_form) {
        putchar('\n');
        print_form(chosen->other_form);
        printf("\nExample:\n  %s\n", chosen->other_form->example);
    }
}
