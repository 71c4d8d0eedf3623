/* What the forms of Caffe's commands share: its flags, its log, and opening a net with its data layers. */
#ifndef HARDY_CLI_NETS_H
#define HARDY_CLI_NETS_H

#include "models.h"
#include "report.h"

extern struct net_flags { flag model, operands, iterations, gpu; } net_flags;
/* -weights, -level, -stage, -fork and -gpu; and -model and -iterations. */
extern const option net_state_options[], net_model_options[];

/* Whether the arguments hold this option, or else a file of this kind and no --data. */
bool names_file(int count, char *const arguments[], const char *option_name,
                bool (*is_of_kind)(const char *path));
/* The file that a flag such as -model names, or else the one operand. */
const char *named_file(const flag *named, const char *name);
/* Splits the lists, and applies -gpu. Gives the number of GPUs that it names, or 1. */
int64_t settle_net_flags(void);
int64_t net_iterations(void);
/* With the weights of -weights. */
hd_net *open_net(bool training);

/* A note with the prefix of Caffe's log, from which its scripts take the time. */
void log_line(void *user, const char *line);
/* An object of the tensors, each as a number or a flat list. */
json_t *outputs_json(const hd_bundle *outputs);
/* The value of the first output whose name holds "acc", in either case; NaN if there is none. */
double accuracy_of(const hd_bundle *outputs);
/* The elements as doubles, for free. */
double *reals_of(const hd_tensor *tensor);

#endif
