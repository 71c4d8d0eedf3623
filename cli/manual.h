/* What is made from the commands' tables besides --help. Each list of commands ends at a NULL. */
#ifndef HARDY_CLI_MANUAL_H
#define HARDY_CLI_MANUAL_H

#include "options.h"

/* The page hardy(1), in roff. */
void print_manual(const command *const commands[]);

/* For the scripts in completion/. The words are those after the program's name, and the last is being typed.
 * Prints a line for each word that it could become, with a tab before any description; and the line ":files" if
 * it could be a path. */
void print_completions(const command *const commands[], int count, char *const words[]);

#endif
