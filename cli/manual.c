#include "manual.h"

#include <string.h>

#include "common.h"

static const char *const variables[][2] = {
    {"HARDY_CUDNN", "the path of cuDNN, or 0 to do without it"},
    {"HARDY_DEVICE", "the default of --device"},
    {"HARDY_ISA", "avx2 or portable, to use lower CPU kernels than the processor allows"},
    {"HARDY_MPI_MODULE", "another build of hardy-mpi.so, as for a cluster's own MPI"},
    {"HARDY_PROBE", "the path of hardy-probe, which loads vendors' libraries in a process of its own"}};

static void print_text(const char *text) {
    for (const char *at = text; *at; at++) {
        bool begins_line = at == text || at[-1] == '\n';
        if (*at == '-')
            fputs("\\-", stdout);
        else if (*at == '\\')
            fputs("\\e", stdout);
        else if (*at == '\'')
            fputs("\\(aq", stdout);
        else if (*at == '.' && begins_line)
            fputs("\\&.", stdout);
        else if (*at == '\n' && begins_line)
            fputs(".PP\n", stdout);
        else
            putchar(*at);
    }
}

static void print_between(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    print_text(text);
    fputs(after, stdout);
}

static void print_entries(const option *options) {
    for (; options->name; options++) {
        print_between(".TP\n\\fB\\-\\-", options->name, "\\fR");
        if (options->value)
            print_between(" \\fI", options->value, "\\fR");
        print_between("\n", options->help, "\n");
    }
}

static void print_command(const command *each) {
    print_between("\\fB", each->usage, "\\fR\n");
    print_between(".PP\n", each->about, "\n");
    for (size_t i = 0; i < MOST_GROUPS && each->groups[i].options; i++) {
        print_between(".PP\n", each->groups[i].title, ":\n");
        print_entries(each->groups[i].options);
    }
    print_between(".PP\nExample:\n.IP\n", each->example, "\n");
    if (each->other_form) {
        puts(".PP");
        print_command(each->other_form);
    }
}

static void print_sections(const command *const commands[]) {
    for (; commands && *commands; commands++) {
        print_between(".SS hardy ", (*commands)->name, "\n");
        print_command(*commands);
        print_sections((*commands)->subcommands);
    }
}

void print_manual(const command *const commands[]) {
    /* The version stands in for a date, so that every build gives the same page. */
    printf(".TH HARDY 1 %s Hardy \"User Commands\"\n.nh\n.ad l\n", hd_version());
    puts(".SH NAME\nhardy \\- train and run neural networks\n"
         ".SH SYNOPSIS\n.B hardy\n.I COMMAND\n.RI [ ARGUMENTS ]\n"
         ".SH DESCRIPTION\nThe format of a file is told from its content.\n"
         "Results go to standard output, progress and messages to standard error.");
    for (const command *const *each = commands; *each; each++) {
        print_between(".TP\n.B ", (*each)->name, "\n");
        print_between("", (*each)->summary, "\n");
    }
    puts(".SH OPTIONS\nEvery command takes these.");
    print_entries(common_options);
    puts(".SH COMMANDS");
    print_sections(commands);
    puts(".SH ENVIRONMENT");
    for (size_t i = 0; i < COUNT(variables); i++) {
        printf(".TP\n.B %s\n", variables[i][0]);
        print_between("", variables[i][1], "\n");
    }
    puts(".SH EXIT STATUS\n.TP\n0\ndone\n.TP\n1\nthe input or the machine is at fault\n.TP\n2\nwrong usage\n"
         ".TP\n130, 143\nthe run was interrupted\n"
         ".SH SEE ALSO\nThe manual is in\n.I share/doc/hardy\nand the examples in\n.I share/hardy\n"
         "under the installation's prefix.");
}
