/* Ctrl-C and SIGTERM as a request to stop. */
#ifndef HARDY_CLI_INTERRUPT_H
#define HARDY_CLI_INTERRUPT_H

/* From now on the first such signal is only noted, and the second ends the program. */
void catch_interrupts(void);
/* The signal that came, or 0. */
int interrupted(void);
/* Ends the program as that signal would. 0 stands for one that another rank has caught. */
_Noreturn void quit_interrupted(int number);
/* The program's own command line, quoted for a shell, with this checkpoint as its --resume. */
const char *resume_command(const char *checkpoint);

#endif
