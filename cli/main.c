#include <errno.h>
#include <signal.h>
#include <string.h>

#include "common.h"
#include "help.h"
#include "manual.h"
#include "ranks.h"
#include "suggestion.h"

static const command *const commands[] = {&run_command,
                                          &train_command,
                                          &test_command,
                                          &bench_command,
                                          &info_command,
                                          &convert_command,
                                          &segment_command,
                                          &detect_command,
                                          &sim_command,
                                          &doctor_command,
                                          &time_command,
                                          &convert_imageset_command,
                                          &compute_image_mean_command,
                                          NULL};

static void print_overview(FILE *stream) {
    fputs("usage: hardy COMMAND [ARGUMENTS]\n\nHardy trains and runs neural networks.\n\nCommands:\n", stream);
    for (size_t i = 0; commands[i]; i++)
        fprintf(stream, "  %-18s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(stream,
            "\n'hardy COMMAND --help' lists a command's options, and 'hardy --version' prints the version.\n"
            "Exit status: 0 done, 1 the input or the machine is at fault, 2 wrong usage.\n\nExample:\n  %s\n",
            train_command.example);
}

static const command *find_command(const char *name) {
    suggestion search = {.typed = name};
    for (size_t i = 0; commands[i]; i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        consider(&search, commands[i]->name);
    }
    consider(&search, "--help");
    consider(&search, "--version");
    if (search.best)
        usage_error("unknown command '%s'; did you mean %s?", name, search.best);
    usage_error("unknown command '%s'%s", name, name[0] == '-' ? "; options go after the command" : "");
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

/* The family itself stands for a request for help. word may be NULL. */
static const command *find_subcommand(const command *family, const char *word) {
    if (word && asks_for_help(word))
        return family;
    suggestion search = {.typed = word ? word : ""};
    const char *all = NULL;
    for (const command *const *each = family->subcommands; *each; each++) {
        const char *name = (*each)->name + strlen(family->name) + 1;
        if (strcmp(name, search.typed) == 0)
            return *each;
        consider(&search, name);
        all = all ? lasting_text("%s%s%s", all, each[1] ? ", " : " or ", name) : name;
    }
    if (search.best)
        usage_error("unknown command '%s %s'; did you mean %s?", family->name, word, search.best);
    usage_error("'%s' must be followed by %s", family->name, all);
}

static void run(const command *chosen, int count, char *const arguments[]) {
    /* A family that does something itself takes only options. */
    if (chosen->subcommands && (!chosen->run || (count > 0 && arguments[0][0] != '-'))) {
        chosen = find_subcommand(chosen, arguments[0]);
        count--, arguments++;
        common.help.given = chosen->subcommands != NULL;
    }
    if (chosen->other_form && chosen->other_form->is_meant(count, arguments))
        chosen = chosen->other_form;
    const char *operands[MOST_OPERANDS] = {0};
    if (chosen->spans_ranks)
        join_ranks();
    parse_arguments(chosen, count, arguments, operands);
    common.quiet.given |= !is_first_rank();
    if (common.help.given)
        print_help(chosen);
    else
        chosen->run(operands);
    leave_ranks();
}

/* The words are those after "help", up to a NULL. */
static void help(int count, char *const words[]) {
    if (count == 0 || asks_for_help(words[0])) {
        print_overview(stdout);
    } else if (strcmp(words[0], "--man") == 0) {
        print_manual(commands);
    } else if (strcmp(words[0], "--complete") == 0) {
        print_completions(commands, count - 1, words + 1);
    } else {
        const command *asked = find_command(words[0]);
        print_help(asked->subcommands && count > 1 ? find_subcommand(asked, words[1]) : asked);
    }
}

int main(int count, char *arguments[]) {
    command_line = arguments;
    signal(SIGPIPE, SIG_IGN); /* a reader that goes away must not cost a trained model */
    signal(SIGXFSZ, SIG_IGN);
    if (count < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const char *first = arguments[1];
    if (asks_for_help(first))
        help(count - 2, arguments + 2);
    else if (strcmp(first, "--version") == 0)
        printf("hardy %s\n", hd_version());
    else
        run(find_command(first), count - 2, arguments + 2);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write to standard output: %s", strerror(errno));
    clean_up();
    return 0;
}
