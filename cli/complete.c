#include <string.h>

#include "common.h"
#include "manual.h"

static void offer(const char *typed, const char *word, const char *description) {
    if (strncmp(word, typed, strlen(typed)) == 0)
        printf("%s%s%s\n", word, description ? "\t" : "", description ? description : "");
}

static const char *last_word(const command *named) {
    const char *space = strrchr(named->name, ' ');
    return space ? space + 1 : named->name;
}

static const command *command_named(const command *const commands[], const char *word) {
    for (; commands && *commands; commands++)
        if (strcmp(last_word(*commands), word) == 0)
            return *commands;
    return NULL;
}

/* The common options, then the groups of both forms. NULL for a group that is not there. */
enum { TABLES = 1 + 2 * MOST_GROUPS };
static const option *table_of(const command *chosen, size_t index) {
    if (index-- == 0)
        return common_options;
    const command *form = index < MOST_GROUPS ? chosen : chosen->other_form;
    return form ? form->groups[index % MOST_GROUPS].options : NULL;
}

/* The first option that a word such as "--device" or "--device=c" names. */
static const option *option_named(const command *chosen, const char *word) {
    const char *name = word + strspn(word, "-");
    size_t length = strcspn(name, "=");
    for (size_t i = 0; i < TABLES && name != word; i++)
        for (const option *each = table_of(chosen, i); each && each->name; each++)
            if (strlen(each->name) == length && strncmp(each->name, name, length) == 0)
                return each;
    return NULL;
}

static void offer_options(const command *chosen, const char *typed) {
    for (size_t i = 0; i < TABLES; i++)
        for (const option *each = table_of(chosen, i); each && each->name; each++) {
            const char *word = lasting_text("--%s", each->name);
            if (option_named(chosen, word) == each)
                offer(typed, word, each->help);
        }
}

static void offer_values(const option *known, const char *before, const char *typed) {
    if (known->kind == OPTION_TEXT || known->kind == OPTION_LIST)
        puts(":files");
    char *rest = known->kind == OPTION_CHOICE ? lasting_text("%s", known->value) : NULL;
    for (char *word = strsep(&rest, "|"); word; word = strsep(&rest, "|"))
        offer(typed, lasting_text("%s%s", before, word), NULL);
}

/* Returns whether the word being typed is an option or its value. */
static bool complete_option(const command *chosen, const char *previous, const char *typed) {
    const option *awaiting = strchr(previous, '=') ? NULL : option_named(chosen, previous);
    const option *joined = strchr(typed, '=') ? option_named(chosen, typed) : NULL;
    if (joined)
        offer_values(joined, lasting_text("%.*s=", (int)strcspn(typed, "="), typed), typed);
    else if (typed[0] == '-')
        offer_options(chosen, typed);
    else if (awaiting && awaiting->kind != OPTION_SWITCH && awaiting->kind != OPTION_MAYBE_INTEGER)
        offer_values(awaiting, "", typed);
    else
        return false;
    return true;
}

void print_completions(const command *const commands[], int count, char *const words[]) {
    if (count == 0)
        return;
    const char *typed = words[count - 1];
    bool is_help = count > 1 && strcmp(words[0], "help") == 0;
    int used = is_help;
    const command *chosen = NULL;
    for (; used < count - 1 && command_named(commands, words[used]); used++) {
        chosen = command_named(commands, words[used]);
        commands = chosen->subcommands;
    }
    if (count == 1) {
        offer(typed, "help", "list the commands, or the options of one");
        if (typed[0] == '-') {
            offer(typed, "--help", "list the commands");
            offer(typed, "--version", "print the version");
        }
    }
    for (; used == count - 1 && commands && *commands; commands++)
        offer(typed, last_word(*commands), (*commands)->summary);
    if (chosen && !is_help && !complete_option(chosen, words[count - 2], typed) &&
        (chosen->operands[0] || chosen->more_operands))
        puts(":files");
}
