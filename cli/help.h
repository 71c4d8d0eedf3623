/* What --help prints, from a command's table. */
#ifndef HARDY_CLI_HELP_H
#define HARDY_CLI_HELP_H

#include "options.h"

void print_help(const command *chosen);

#endif
