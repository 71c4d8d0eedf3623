#ifndef HARDY_CLI_SELF_TEST_H
#define HARDY_CLI_SELF_TEST_H

#include "common.h"

/* `hardy doctor --self-test`. It ends the program with status 1 if the test fails. */
void run_self_test(bool quick);

#endif
