/* The form of `test` for a Caffe net that reads its own data. */
#include <inttypes.h>
#include <stdlib.h>

#include "nets.h"
#include "paths.h"
#include "report.h"

/* Outputs of more elements are left out of each batch's lines. */
enum { MOST_LOGGED = 100 };

static bool log_batch(void *user, int64_t pass) {
    const hd_net *net = user;
    for (size_t i = 0; i < hd_model_output_count(hd_net_model(net)); i++) {
        const char *name = output_port(hd_net_model(net), i).name;
        const hd_tensor *output = hd_net_blob(net, name);
        if (hd_tensor_count(output) > MOST_LOGGED)
            continue;
        double *values = reals_of(output);
        for (int64_t at = 0; at < hd_tensor_count(output); at++) {
            char line[512];
            snprintf(line, sizeof line, "Batch %" PRId64 ", %.400s = %g", pass, name, values[at]);
            log_line(NULL, line);
        }
        free(values);
    }
    return true;
}

static void print_means(const hd_net *net, const hd_bundle *means, double loss) {
    say("Loss: %g", loss);
    for (size_t i = 0; i < hd_bundle_count(means); i++) {
        const char *name = hd_bundle_name(means, i);
        const double *values = hd_tensor_data(hd_bundle_tensor(means, i)),
                     weight = hd_net_loss_weight(net, name);
        for (int64_t at = 0; at < hd_tensor_count(hd_bundle_tensor(means, i)); at++) {
            if (weight != 0)
                say("%s = %g (* %g = %g loss)", name, values[at], weight, weight * values[at]);
            else
                say("%s = %g", name, values[at]);
        }
    }
}

static void test_net(const char *const operands[]) {
    (void)operands;
    if (!model_flags.weights.given)
        usage_error("-weights is missing");
    hd_net *net = open_net(false);
    if (hd_net_unfed_input(net))
        fail("%s: no data layer feeds '%s' in the TEST phase; give the net that training used, or the data as "
             "in "
             "'hardy test NET --weights FILE --data PATH'",
             named_file(&net_flags.model, "model"), hd_net_unfed_input(net));
    double loss;
    hd_bundle *means;
    check(hd_net_test(net, net_iterations(), log_batch, net, &loss, &means, ERR));
    if (!common.json.given)
        print_means(net, means, loss);
    json_t *report = json_object();
    put(report, "accuracy", real_json(accuracy_of(means)));
    put(report, "loss", real_json(loss));
    put(report, "iterations", json_integer(net_iterations()));
    put(report, "outputs", outputs_json(common.json.given ? means : NULL));
    print_json(report);
    hd_bundle_release(means);
    hd_net_release(net);
}

static bool is_prototxt(const char *path) {
    return has_extension(path, ".prototxt");
}

static bool names_a_net(int count, char *const arguments[]) {
    return names_file(count, arguments, "model", is_prototxt);
}

const command test_net_command = {
    .name = "test",
    .usage = "hardy test -model NET.prototxt -weights FILE [-iterations N]",
    .about = "Runs a Caffe net in its TEST phase on its own data layers, and prints the mean of each output.\n"
             "Options take one dash or two.",
    .example = "hardy test -model train_val.prototxt -weights lenet_iter_10000.caffemodel -iterations 100",
    .more_operands = &net_flags.operands,
    .groups = {{"Test", net_model_options}, {"Net", net_state_options}},
    .run = test_net,
    .is_meant = names_a_net,
    .takes_one_dash = true,
};
