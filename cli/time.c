#include <stdlib.h>
#include <string.h>

#include "nets.h"
#include "report.h"

static flag phase;

static const option options[] = {{"phase", OPTION_CHOICE, &phase, "TRAIN|TEST", .help = "(default: TRAIN)"},
                                 {0}};

static void time_net(const char *const operands[]) {
    (void)operands;
    hd_net *net = open_net(!phase.given || strcmp(phase.text, "TRAIN") == 0);
    size_t count = hd_model_layer_count(hd_net_model(net));
    double *forward = need(calloc(2 * count + 1, sizeof *forward)), *backward = forward + count;
    check(hd_net_time(net, net_iterations(), forward, backward, ERR));
    json_t *report = json_object(), *layers = json_array();
    double all_forward = 0, all_backward = 0;
    if (!common.json.given)
        say("Average time per layer:");
    for (size_t i = 0; i < count; i++) {
        const char *name = layer_at(hd_net_model(net), i).name;
        json_t *layer = json_object();
        put(layer, "name", text_json(name));
        put(layer, "forward_ms", real_json(1e3 * forward[i]));
        put(layer, "backward_ms", real_json(1e3 * backward[i]));
        push(layers, layer);
        all_forward += 1e3 * forward[i];
        all_backward += 1e3 * backward[i];
        if (!common.json.given) {
            say("%20s  forward: %.4g ms.", name, 1e3 * forward[i]);
            say("%20s  backward: %.4g ms.", name, 1e3 * backward[i]);
        }
    }
    if (!common.json.given) {
        say("Average Forward pass: %g ms.", all_forward);
        say("Average Backward pass: %g ms.", all_backward);
        say("Average Forward-Backward: %g ms.", all_forward + all_backward);
    }
    put(report, "forward_ms", real_json(all_forward));
    put(report, "backward_ms", real_json(all_backward));
    put(report, "iterations", json_integer(net_iterations()));
    put(report, "layers", layers);
    print_json(report);
    free(forward);
    hd_net_release(net);
}

const command time_command = {
    .name = "time",
    .summary = "time each layer of a Caffe net, forward and backward",
    .usage = "hardy time -model NET.prototxt [-iterations N] [-phase TRAIN|TEST]",
    .about =
        "Times the layers as a training step runs them. One that is fused into the layer before it takes no\n"
        "time of its own. For inference alone, see 'hardy bench'. Options take one dash or two.",
    .example = "hardy time -model train_val.prototxt -iterations 10",
    .more_operands = &net_flags.operands,
    .groups = {{"Timing", net_model_options}, {"Phase", options}, {"Net", net_state_options}},
    .run = time_net,
    .takes_one_dash = true,
};
