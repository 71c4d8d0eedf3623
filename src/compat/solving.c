/* Driving the trainer as a solver file says: what is tested, logged and saved around each of its steps. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/numbers.h"
#include "compat/solver.h"
#include "tensor/element.h"

static bool is_due(const hd_solver *solver, hd_pb_int period) {
    return period.value != 0 && solver->trainer->step % period.value == 0;
}

/* Gives false once any rank has asked for a stop. If the ranks have failed, their next exchange says so. */
static bool poll_caller(void *user, int64_t pass) {
    (void)pass;
    hd_solver *solver = user;
    if (solver->options.on_poll)
        solver->request |= solver->options.on_poll(solver->options.user);
    int64_t asked[] = {solver->request & HD_SOLVER_STOP, solver->request & HD_SOLVER_SNAPSHOT};
    if (hd_ranks_max(solver->ranks, asked, HD_COUNT(asked), NULL) == HD_OK)
        solver->request |= (hd_solver_request)(asked[0] | asked[1]);
    return !(solver->request & HD_SOLVER_STOP);
}

/* *number counts the elements of all outputs. */
static void log_output(const hd_solver *solver, const hd_net *net, const char *name, const hd_tensor *values,
                       int64_t *number) {
    const char *phase = net == solver->net ? "Train" : "Test";
    const hd_caffe_top *top = hd_net_top(net, name);
    if (!top || !top->blob) /* Caffe does not show a loss whose top is left out */
        return;
    double weight = top->loss_weight;
    for (int64_t i = 0; values && i < hd_tensor_count(values); i++) {
        double value = hd_get_real(&values->view, i);
        char share[64] = "";
        if (weight != 0)
            hd_format(share, sizeof share, " (* %g = %g loss)", weight, weight * value);
        hd_solver_log(solver, "    %s net output #%" PRId64 ": %s = %g%s", phase, (*number)++, name, value,
                      share);
    }
}

/* The learning curve shows the first test net, with the first top of its first Accuracy layer. */
static hd_status add_to_curve(hd_solver *solver, const hd_solver_test *test, double loss, hd_error **err) {
    const hd_caffe_net *net = hd_caffe_net_of(test->net->model);
    const hd_tensor *accuracy = NULL;
    for (const hd_caffe_layer *layer = net->layers.items;
         !accuracy && layer < net->layers.items + net->layers.count; layer++)
        if (strcmp(layer->type, "Accuracy") == 0 && layer->tops.count > 0)
            accuracy = hd_bundle_find(test->means, layer->tops.items[0].value);
    hd_curve_point point = {(double)solver->trainer->step, HD_PART_TEST, loss,
                            accuracy ? hd_get_real(&accuracy->view, 0) : NAN};
    return hd_curve_add_point(&solver->trainer->curve, point, err);
}

static hd_status run_test(hd_solver *solver, size_t index, hd_error **err) {
    hd_solver_test *test = &solver->tests.items[index];
    int64_t passes = solver->file.text.test_iter.items[index], number = 0;
    hd_solver_log(solver, "Iteration %" PRId64 ", Testing net (#%zu)", solver->trainer->step, index);
    if (passes < 1)
        return HD_OK;
    double loss;
    hd_bundle *means;
    HD_TRY(hd_net_test(test->net, passes, poll_caller, solver, &loss, &means, err));
    hd_bundle_release(test->means);
    test->means = means;
    if (solver->file.text.test_compute_loss.value)
        hd_solver_log(solver, "Test loss: %g", loss);
    for (size_t i = 0; i < hd_bundle_count(means); i++)
        log_output(solver, test->net, hd_bundle_name(means, i), hd_bundle_tensor(means, i), &number);
    return index == 0 ? add_to_curve(solver, test, loss, err) : HD_OK;
}

static hd_status test_if_due(hd_solver *solver, hd_error **err) {
    for (size_t i = 0; i < solver->tests.count && is_due(solver, solver->file.text.test_interval); i++)
        HD_TRY(run_test(solver, i, err));
    return HD_OK;
}

static hd_status average_loss(hd_solver *solver, double loss, hd_error **err) {
    int64_t window = solver->file.text.average_loss.value, count = hd_min(solver->loss_count + 1, window);
    if (!HD_RESERVE(solver->losses, solver->loss_capacity, (size_t)count))
        return hd_fail_memory(err);
    solver->losses[solver->loss_count++ % window] = loss;
    solver->mean_loss = 0;
    for (int64_t i = 0; i < count; i++)
        solver->mean_loss += solver->losses[i] / (double)count;
    return HD_OK;
}

static void display(hd_solver *solver, int64_t iteration, double rate) {
    double now = hd_now(), seconds = now - solver->displayed_when;
    hd_solver_log(solver, "Iteration %" PRId64 " (%g iter/s, %gs/%" PRId64 " iters), loss = %g", iteration,
                  seconds > 0 ? (double)(iteration - solver->displayed_at) / seconds : 0, seconds,
                  solver->file.text.display.value, solver->mean_loss);
    solver->displayed_when = now;
    solver->displayed_at = iteration;
    const hd_graph *graph = solver->net->model->graph;
    int64_t number = 0;
    for (size_t i = 0; i < graph->output_count; i++)
        log_output(solver, solver->net, graph->outputs[i].name,
                   hd_net_blob(solver->net, graph->outputs[i].name), &number);
    hd_solver_log(solver, "Iteration %" PRId64 ", lr = %g", iteration, rate);
}

static hd_status take_driven_batch(hd_solver *solver, bool is_last, double rate, double *loss, hd_error **err) {
    hd_bundle *gradients;
    HD_TRY(hd_bundle_create(&gradients, err));
    hd_status status = hd_net_drive(solver->net, loss, gradients, err);
    if (status == HD_OK)
        status = hd_trainer_take_gradients(solver->trainer, gradients, *loss, is_last, rate, err);
    hd_bundle_release(gradients);
    return status;
}

static hd_status take_batch(hd_solver *solver, bool is_last, double rate, double *loss, hd_error **err) {
    hd_net *net = solver->net;
    hd_trainer *trainer = solver->trainer;
    if (net->driver.run)
        return take_driven_batch(solver, is_last, rate, loss, err);
    HD_TRY(hd_net_begin_pass(net, err));
    if (solver->watched_edition != net->edition)
        hd_trainer_watch(trainer, net->values, net->kept.count);
    solver->watched_edition = net->edition;
    HD_TRY(is_last ? hd_trainer_advance(trainer, net->feed + 1, NULL, rate, loss, err)
                   : hd_trainer_gather(trainer, net->feed + 1, NULL, loss, err));
    for (size_t i = 0; i < net->result_count; i++) /* the trainer drops its own whenever it binds anew */
        net->results[i] = hd_tensor_retain(trainer->results[i]);
    net->has_results = true;
    return HD_OK;
}

static hd_status iterate(hd_solver *solver, hd_error **err) {
    const caffe_solver *text = &solver->file.text;
    hd_trainer *trainer = solver->trainer;
    int64_t iteration = trainer->step, current_step = solver->current_step;
    if (iteration > 0 || text->test_initialization.value)
        HD_TRY(test_if_due(solver, err));
    bool displays = is_due(solver, text->display);
    double rate = hd_solver_file_rate(&solver->file, iteration, &current_step), mean = 0, loss;
    HD_TRY(hd_curve_reserve(&trainer->curve, iteration, 1, err));
    int64_t batches = text->iter_size.value * solver->options.replicas;
    for (int64_t left = batches - trainer->waiting; left > 0; left--) {
        HD_TRY(take_batch(solver, left == 1, rate, &loss, err));
        mean += loss / (double)batches;
    }
    hd_curve_set_loss(&trainer->curve, iteration, mean);
    if (current_step != solver->current_step)
        hd_solver_log(solver, "MultiStep Status: Iteration %" PRId64 ", step = %" PRId64, iteration,
                      current_step);
    solver->current_step = current_step;
    HD_TRY(average_loss(solver, mean, err));
    if (displays)
        display(solver, iteration, rate);
    return HD_OK;
}

static void warn_of_idle_work(const hd_solver *solver) {
    const hd_model *model = solver->net->model;
    const char *unfed = hd_net_unfed_input(solver->net), *losses = hd_model_metadata(model, HD_METADATA_LOSS);
    if (unfed)
        hd_warn(model->context,
                "%s: no data layer feeds '%s', so it holds zeros; add one, or train the net with 'hardy train "
                "NET --data' or "
                "'hardy segment train'",
                model->path, unfed);
    if (!losses || strcmp(losses, "{}") == 0)
        hd_warn(model->context,
                "%s: the net has no loss, so it learns nothing; add a loss layer, or a loss_weight",
                model->path);
}

static hd_status take_steps(hd_solver *solver, int64_t count, hd_error **err) {
    if (solver->net->passes == 0)
        warn_of_idle_work(solver);
    solver->loss_count = 0;
    solver->displayed_when = hd_now();
    solver->displayed_at = solver->trainer->step;
    for (int64_t i = 0; i < count; i++) {
        HD_TRY(iterate(solver, err));
        bool goes_on = poll_caller(solver, 0), asked = solver->request & HD_SOLVER_SNAPSHOT;
        solver->request &= ~(hd_solver_request)HD_SOLVER_SNAPSHOT;
        if (asked || is_due(solver, solver->file.text.snapshot))
            HD_TRY(hd_solver_snapshot(solver, err));
        if (!goes_on)
            return hd_fail(err, HD_E_CANCELLED, "the work was cancelled");
    }
    return HD_OK;
}

/* A stop's message is made anew, since a failure to save matters more. */
static hd_status finish(hd_solver *solver, hd_status status, bool wants_snapshot, hd_error **err) {
    if (status != HD_OK && status != HD_E_CANCELLED)
        return status;
    if (status == HD_E_CANCELLED)
        hd_error_clear(err);
    wants_snapshot |= (solver->request & HD_SOLVER_SNAPSHOT) != 0;
    solver->request = HD_SOLVER_GO_ON;
    if (wants_snapshot && solver->snapshot_at != solver->trainer->step)
        HD_TRY(hd_solver_snapshot(solver, err));
    return status == HD_OK
               ? HD_OK
               : hd_fail(err, status, "training was stopped at iteration %" PRId64, solver->trainer->step);
}

hd_status hd_solver_step(hd_solver *solver, int64_t iterations, hd_error **err) {
    HD_REQUIRE(solver, err);
    return finish(solver, take_steps(solver, iterations, err), false, err);
}

static hd_status copy_statistics(const hd_graph *graph, hd_tensor *copies[], hd_error **err) {
    for (size_t v = 1; v < graph->value_count; v++)
        if (graph->values[v].kind == HD_VALUE_VARIABLE && graph->values[v].role.is_statistic)
            HD_TRY(hd_tensor_convert(graph->values[v].tensor, graph->values[v].tensor->view.type.dtype,
                                     &copies[v], err));
    return HD_OK;
}

static hd_status display_and_test(hd_solver *solver, hd_error **err) {
    if (is_due(solver, solver->file.text.display)) {
        double loss;
        HD_TRY(hd_net_forward(solver->net, &loss, err));
        HD_TRY(average_loss(solver, loss, err));
        hd_solver_log(solver, "Iteration %" PRId64 ", loss = %g", solver->trainer->step, solver->mean_loss);
    }
    return test_if_due(solver, err);
}

/* These last passes move BatchNorm's sums. They are put back, so that the net is as its snapshot has it. */
static hd_status report_last(hd_solver *solver, hd_error **err) {
    const hd_graph *graph = solver->net->model->graph;
    hd_tensor **copies = hd_alloc_array(graph->value_count, sizeof *copies);
    if (!copies)
        return hd_fail_memory(err);
    hd_status status = copy_statistics(graph, copies, err);
    if (status == HD_OK)
        status = display_and_test(solver, err);
    for (size_t v = 1; v < graph->value_count; v++) {
        hd_status restored =
            copies[v] ? hd_tensor_assign(graph->values[v].tensor, copies[v], status == HD_OK ? err : NULL)
                      : HD_OK;
        status = status == HD_OK ? restored : status;
        hd_tensor_release(copies[v]);
    }
    hd_free(copies);
    return status;
}

hd_status hd_solver_solve(hd_solver *solver, hd_error **err) {
    HD_REQUIRE(solver, err);
    const caffe_solver *text = &solver->file.text;
    const char *name = hd_caffe_net_of(solver->net->model)->name;
    bool ends_in_snapshot = text->snapshot_after_train.value != 0;
    if (ends_in_snapshot)
        HD_TRY(hd_solver_check_prefix(solver, err));
    hd_solver_log(solver, "Solving %s", name ? name : "");
    hd_solver_log(solver, "Learning Rate Policy: %s", text->lr_policy);
    hd_status status = take_steps(solver, text->max_iter.value - solver->trainer->step, err);
    status = finish(solver, status, ends_in_snapshot, err);
    if (status == HD_OK)
        status = hd_trainer_check_finite(solver->trainer, err);
    if (status == HD_OK)
        status = finish(solver, report_last(solver, err), false, err);
    if (status == HD_OK || status == HD_E_CANCELLED)
        hd_solver_log(solver, status == HD_OK ? "Optimization Done." : "Optimization stopped early.");
    return status;
}
