#include "interrupt.h"

#include <ctype.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "common.h"
#include "ranks.h"

/* A supervisor such as timeout signals the process and then its group, which is still one request. */
enum { ECHO_MILLISECONDS = 100 };

static atomic_int caught;
static atomic_llong caught_at;

static void on_signal(int number) {
    long long time = (long long)(now() * 1e3) + 1, first = 0;
    if (atomic_compare_exchange_strong(&caught_at, &first, time)) {
        caught = number;
    } else if (time - first > ECHO_MILLISECONDS) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

void catch_interrupts(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

int interrupted(void) {
    return caught;
}

void quit_interrupted(int number) {
    leave_ranks();
    quit(128 + (number ? number : SIGTERM));
}

static const char *quoted(const char *word) {
    const char *at = word;
    while (isalnum((unsigned char)*at) || (*at && strchr("_-+=/.,:@", *at)))
        at++;
    if (*word && !*at)
        return word;
    const char *text = "'";
    for (const char *quote; (quote = strchr(word, '\'')); word = quote + 1)
        text = lasting_text("%s%.*s'\\''", text, (int)(quote - word), word);
    return lasting_text("%s%s'", text, word);
}

const char *resume_command(const char *checkpoint) {
    const char *text = quoted(command_line[0]);
    if (describe_ranks().ranks > 1)
        text = lasting_text("mpirun -n %u %s", describe_ranks().ranks, text);
    char *const *word = command_line + 1;
    for (bool named = false; !named && *word; word++) { /* up to "train", which may be a subcommand */
        text = lasting_text("%s %s", text, quoted(*word));
        named = strcmp(*word, "train") == 0;
    }
    for (text = lasting_text("%s --resume %s", text, quoted(checkpoint)); *word; word++) {
        if (strcmp(*word, "--resume") == 0 && word[1])
            word++;
        else if (strncmp(*word, "--resume=", strlen("--resume=")) != 0)
            text = lasting_text("%s %s", text, quoted(*word));
    }
    return text;
}
