/* The JSON object that a command builds for --json, and JSON for the library. */
#ifndef HARDY_CLI_REPORT_H
#define HARDY_CLI_REPORT_H

#include <jansson.h>

#include "common.h"

/* Each of these gives a new reference. Text that is not UTF-8 is escaped, and a number that is not finite is
 * null. */
json_t *text_json(const char *text);
json_t *real_json(double value);
json_t *dims_json(size_t rank, const int64_t *dims);
/* Takes the value. */
void put(json_t *object, const char *key, json_t *value);
void push(json_t *array, json_t *value);
/* Adds "device" and "cpu_fallbacks", for whichever of the two is not NULL. */
void put_device(json_t *object, const hd_session *session, const hd_trainer *trainer);
/* Adds a file that was written, or without --json prints it after the title. */
void report_file(json_t *report, const char *key, const char *title, const char *path);
/* Prints the object if --json was given, and takes it. */
void print_json(json_t *object);
/* As text that lasts as long as the program. It takes the value. */
const char *lasting_json(json_t *value);

#endif
