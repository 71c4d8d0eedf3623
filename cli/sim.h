#ifndef HARDY_CLI_SIM_H
#define HARDY_CLI_SIM_H

#include "common.h"

extern const command sim_generate_command, sim_plot_command;

#endif
