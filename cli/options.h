/* Commands as tables, and the one parser that reads their arguments. */
#ifndef HARDY_CLI_OPTIONS_H
#define HARDY_CLI_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the command line said about one option. Zeroed is absent. */
typedef struct flag {
    bool given;
    const char *text; /* the last value */
    int64_t integer;
    double real;
    const char **items; /* every value of a list */
    size_t count;
} flag;

typedef enum option_kind {
    OPTION_SWITCH = 1,
    OPTION_TEXT,
    OPTION_LIST,   /* text that may be given again and again */
    OPTION_PAIRS,  /* a list of keys and values in turn: KEY=VALUE, or KEY VALUE and perhaps more of those */
    OPTION_CHOICE, /* one of the words in `value`, which has bars between them */
    OPTION_INTEGER,
    OPTION_MAYBE_INTEGER, /* its value may be left out */
    OPTION_REAL
} option_kind;

/* Arrays of them end at an entry with no name. */
typedef struct option {
    const char *name; /* without the dashes */
    option_kind kind;
    flag *flag;
    const char *value, *help;
    double least, most; /* of a number; a most of 0 is no limit */
} option;

typedef struct option_group {
    const char *title;
    const option *options;
} option_group;

enum { MOST_OPERANDS = 3, MOST_GROUPS = 6 };

typedef struct command {
    const char *name, *summary;
    const char *usage, *about, *example;
    const char *operands[MOST_OPERANDS]; /* the names of the arguments that are not options */
    flag *more_operands;                 /* a list that takes any further ones, or NULL */
    option_group groups[MOST_GROUPS];    /* the common options are added to these */
    void (*run)(const char *const operands[]);
    /* In place of all that follows the example: commands named "NAME WORD", up to a NULL. */
    const struct command *const *subcommands;
    /* Another command of the same name, which takes over if its is_meant says so. */
    const struct command *other_form;
    bool (*is_meant)(int count, char *const arguments[]);
    bool spans_ranks;    /* under mpirun its processes are one job */
    bool takes_one_dash; /* as well as two, and =true or =false after a switch, as Caffe's programs do */
} command;

extern const option common_options[];
extern struct common_flags { flag threads, device, direct_convolution, limit, quiet, json, help; } common;

/* Sets the flags and the operands. Wrong usage ends the program with status 2. */
void parse_arguments(const command *chosen, int count, char *const arguments[], const char *operands[]);
_Noreturn void usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Splits a flag's values at commas, into a list that lasts as long as the program. */
void split_at_commas(flag *list);
/* The whole text must be the number. A real may be a fraction, such as 1/255. */
bool parse_integer(const char *text, int64_t *value);
bool parse_real(const char *text, double *value);

#endif
