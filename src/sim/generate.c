/* The generic LPU of Neurokernel's introduction. Each draw is made in the order of the original's script. */
#include <string.h>

#include "base/file.h"
#include "base/numbers.h"
#include "formats/hdf5/hdf5.h"
#include "formats/npy/npy.h"
#include "formats/text/text.h"
#include "sim/sim.h"

enum { WORDS = 624, MIDDLE = 397 };

/* MT19937, as NumPy's legacy generator uses it. */
typedef struct twister {
    uint32_t words[WORDS];
    int next;
} twister;

static void seed_twister(twister *t, uint32_t seed) {
    for (uint32_t i = 0; i < WORDS; i++) {
        t->words[i] = seed;
        seed = 1812433253U * (seed ^ seed >> 30) + i + 1;
    }
}

static uint32_t next_word(twister *t) {
    int i = t->next;
    t->next = (i + 1) % WORDS;
    uint32_t y = (t->words[i] & 0x80000000U) | (t->words[t->next] & 0x7fffffffU);
    y = t->words[i] = t->words[(i + MIDDLE) % WORDS] ^ y >> 1 ^ (y & 1 ? 0x9908b0dfU : 0);
    y ^= y >> 11;
    y ^= y << 7 & 0x9d2c5680U;
    y ^= y << 15 & 0xefc60000U;
    return y ^ y >> 18;
}

static double next_uniform(twister *t) {
    uint32_t high = next_word(t) >> 5, low = next_word(t) >> 6;
    return (high * 0x1p26 + low) * 0x1p-53;
}

enum { SENSORY, LOCAL, PROJECTION, GROUPS, FEWEST = 31, MOST_MORE = 8 };

typedef struct generator {
    twister random;
    const char *name;
    int starts[GROUPS + 1], edge_count;
    bool graded[GROUPS * (FEWEST + MOST_MORE)];
    char names[GROUPS * (FEWEST + MOST_MORE)][32];
    hd_buffer text;
} generator;

static void put_value(generator *g, const char *title, const char *value) {
    hd_buffer_printf(&g->text, "          <attvalue for=\"%s\" value=\"", title);
    for (; *value; value++)
        hd_buffer_printf(&g->text, strchr("<>&\"", *value) ? "&#%d;" : "%c", *value);
    hd_buffer_printf(&g->text, "\" />\n");
}

/* Pairs such as "a=1 b=2". */
static void put_values(generator *g, const char *pairs) {
    while (*pairs) {
        int title = (int)strcspn(pairs, "="), value = (int)strcspn(pairs + title + 1, " ");
        hd_buffer_printf(&g->text, "          <attvalue for=\"%.*s\" value=\"%.*s\" />\n", title, pairs, value,
                         pairs + title + 1);
        pairs += title + 1 + value;
        pairs += *pairs == ' ';
    }
}

static void put_selector(generator *g, const char *middle, int number) {
    hd_buffer selector = {0};
    hd_buffer_printf(&selector, "/%s/%s/%d", g->name, middle, number);
    put_value(g, "selector", hd_buffer_text(&selector));
    g->text.failed |= selector.failed;
    hd_buffer_free(&selector);
}

static void declare(generator *g, const char *type, const char *titles) {
    for (int length; (length = (int)strcspn(titles, " ")) > 0; titles += length + (titles[length] == ' '))
        hd_buffer_printf(&g->text, "      <attribute id=\"%.*s\" title=\"%.*s\" type=\"%s\" />\n", length,
                         titles, length, titles, type);
}

static void open_node(generator *g, int id) {
    hd_buffer_printf(&g->text, "      <node id=\"%d\" label=\"%d\">\n        <attvalues>\n", id, id);
}

static void close_item(generator *g, const char *element) {
    hd_buffer_printf(&g->text, "        </attvalues>\n      </%s>\n", element);
}

static void put_neuron(generator *g, int group, int id) {
    static const char *const group_names[] = {"sensory", "local", "proj"};
    int number = id - g->starts[group];
    bool graded = g->graded[id] = group == LOCAL && next_uniform(&g->random) >= 0.5;
    snprintf(g->names[id], sizeof g->names[id], "%s_%d_%c", group_names[group], number, graded ? 'g' : 's');
    open_node(g, id);
    put_value(g, "name", g->names[id]);
    put_values(g, group == SENSORY ? "extern=true public=false"
                  : group == LOCAL ? "extern=false public=false"
                                   : "extern=false public=true");
    if (group == PROJECTION)
        put_selector(g, "out/spk", number);
    if (graded) {
        put_values(g, "model=MorrisLecar spiking=false V1=0.03 V2=0.015 V3=0 V4=0.03 phi=0.025 offset=0 "
                      "initV=-0.05214 initn=0.02");
    } else {
        /* Python 2 wrote 12 significant digits. */
        char V[32];
        hd_format(V, sizeof V, "%.12g", -0.06 + (-0.025 - -0.06) * next_uniform(&g->random));
        put_value(g, "V", V);
        put_values(g, "model=LeakyIAF spiking=true Vr=-0.0675489770451 Vt=-0.0251355161007 R=1.02445570216 "
                      "C=0.0669810502993");
    }
    close_item(g, "node");
}

static void put_synapse(generator *g, int source, int target, bool from_graded, const char *parameters) {
    hd_buffer_printf(&g->text, "      <edge id=\"%d\" source=\"%d\" target=\"%d\">\n        <attvalues>\n",
                     g->edge_count++, source, target);
    put_value(g, "class", (char[]){(char)('0' + 2 * from_graded + g->graded[target]), 0});
    put_values(
        g,
        from_graded
            ? "model=power_gpot_gpot conductance=true slope=0.8 threshold=-0.05 power=1 saturation=0.03 delay=1"
            : "model=AlphaSynapse conductance=true ar=110");
    put_values(g, parameters);
    close_item(g, "edge");
}

static void put_edges(generator *g) {
    static const struct {
        int from, to;
        double chance;
    } projections[] = {
        {SENSORY, LOCAL, 0.5}, {SENSORY, PROJECTION, 0.1}, {LOCAL, PROJECTION, 0.1}, {PROJECTION, LOCAL, 0.3}};
    for (int i = 0; i < g->starts[PROJECTION]; i++)
        put_synapse(g, g->starts[GROUPS] + i, i, g->graded[i],
                    g->graded[i] ? "reverse=-0.08" : "ad=190 gmax=0.003 reverse=0.065");
    for (size_t i = 0; i < HD_COUNT(projections); i++)
        for (int from = g->starts[projections[i].from]; from < g->starts[projections[i].from + 1]; from++)
            for (int to = g->starts[projections[i].to]; to < g->starts[projections[i].to + 1]; to++)
                if (next_uniform(&g->random) <= projections[i].chance)
                    put_synapse(g, from, to, g->graded[from],
                                g->graded[from] ? "reverse=-0.1"
                                : g->graded[to] ? "ad=1900 gmax=0.00031 reverse=0.01"
                                                : "ad=1900 gmax=0.003 reverse=0.065");
}

static void put_graph(generator *g) {
    hd_buffer_printf(&g->text, "<?xml version='1.0' encoding='utf-8'?>\n<gexf version=\"1.1\" "
                               "xmlns=\"http://www.gexf.net/1.1draft\">\n"
                               "  <graph defaultedgetype=\"directed\" mode=\"static\">\n    <attributes "
                               "class=\"node\" mode=\"static\">\n");
    declare(g, "string", "model name selector");
    declare(g, "boolean", "spiking extern public");
    declare(g, "double", "V Vr Vt R C V1 V2 V3 V4 phi offset initV initn");
    hd_buffer_printf(&g->text, "    </attributes>\n    <attributes class=\"edge\" mode=\"static\">\n");
    declare(g, "string", "model");
    declare(g, "integer", "class");
    declare(g, "boolean", "conductance");
    declare(g, "double", "reverse ar ad gmax slope threshold power saturation delay");
    hd_buffer_printf(&g->text, "    </attributes>\n    <nodes>\n");
    for (int group = 0; group < GROUPS; group++)
        for (int id = g->starts[group]; id < g->starts[group + 1]; id++)
            put_neuron(g, group, id);
    for (int i = 0; i < g->starts[PROJECTION]; i++) {
        open_node(g, g->starts[GROUPS] + i);
        put_values(g, g->graded[i] ? "model=port_in_gpot spiking=false" : "model=port_in_spk spiking=true");
        put_values(g, "extern=false public=false");
        put_selector(g, g->graded[i] ? "in/gpot" : "in/spk", g->starts[GROUPS] + i);
        close_item(g, "node");
    }
    hd_buffer_printf(&g->text, "    </nodes>\n    <edges>\n");
    put_edges(g);
    hd_buffer_printf(&g->text, "    </edges>\n  </graph>\n</gexf>\n");
}

static hd_status save_array(hd_tensor *array, const char *path, hd_error **err) {
    hd_bundle *bundle = NULL;
    hd_hdf5 *file = NULL;
    bool is_npz = hd_ends_with(path, ".npz");
    hd_status status = is_npz ? hd_bundle_create(&bundle, err) : hd_hdf5_create(path, &file, err);
    if (status == HD_OK)
        status = is_npz ? hd_bundle_set(bundle, "array", array, err) : hd_hdf5_write(file, "array", array, err);
    if (status == HD_OK)
        status = is_npz ? hd_npz_save(bundle, path, err) : hd_hdf5_commit(file, err);
    hd_bundle_release(bundle);
    hd_hdf5_close(file);
    return status;
}

static hd_status save_input(int64_t columns, const char *path, hd_error **err) {
    enum { ROWS = 10000, FIRST_ROW = 3001, END_ROW = 6000 };
    hd_tensor *array;
    HD_TRY(hd_tensor_zeros(&HD_TYPE(HD_FLOAT64, ROWS, columns), &array, err));
    for (int64_t i = FIRST_ROW * columns; i < END_ROW * columns; i++)
        ((double *)hd_view_data(&array->view))[i] = 0.6;
    hd_status status = save_array(array, path, err);
    hd_tensor_release(array);
    return status;
}

hd_status hd_sim_generate(const char *name, uint32_t seed, const char *lpu_path, const char *input_path,
                          hd_error **err) {
    HD_REQUIRE(name, err);
    HD_REQUIRE(lpu_path, err);
    bool plain = *name && !strpbrk(name, "+*/[]():,.") &&
                 (!strchr("0123456789", *name) || !name[strspn(name, "0123456789")]);
    for (const char *at = name; plain && *at; at += hd_utf8_sequence(at))
        plain = (unsigned char)*at >= ' ' && hd_utf8_sequence(at) > 0;
    if (!plain)
        return hd_fail(err, HD_E_ARGUMENT, "'%s' cannot be a level of a selector; use a word such as lpu_0",
                       name);
    generator g = {.name = name};
    seed_twister(&g.random, seed);
    for (int group = 0; group < GROUPS; group++) {
        uint32_t more;
        while ((more = next_word(&g.random) & 15) > MOST_MORE)
            continue;
        g.starts[group + 1] = g.starts[group] + FEWEST + (int)more;
    }
    put_graph(&g);
    hd_status status = g.text.failed                   ? hd_fail_memory(err)
                       : hd_ends_with(lpu_path, ".gz") ? hd_deflate(&g.text, true, err)
                                                       : HD_OK;
    hd_output_group pair;
    hd_output_group_begin(&pair);
    if (status == HD_OK && input_path)
        status = save_input(g.starts[LOCAL], input_path, err);
    if (status == HD_OK)
        status = hd_file_write(lpu_path, g.text.data, g.text.size, err);
    status = hd_output_group_end(&pair, status, err);
    hd_buffer_free(&g.text);
    return status;
}
