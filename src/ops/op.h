/* The operator record: all that Hardy knows about one operator. Where ONNX has the operator, the name, the
 * inputs, the attributes and the meaning are those of opset HD_ONNX_OPSET, or of the later one that added it.
 * There are three kinds:
 *
 *   computed   shape + reference (+ grad)   has kernels
 *   view       shape + view (+ grad)        moves no data: its output is a window on input 0
 *   composite  expand                       written in other operators, which give it all the rest
 *
 * A computed operator may have `expand` too: for export if ONNX lacks it, or in place of `reference` if it is
 * HD_OP_FUSED. No rule here knows a device, and only `view` knows strides. */
#ifndef HD_OPS_OP_H
#define HD_OPS_OP_H

#include "ops/attr.h"
#include "tensor/view.h"

enum { HD_ONNX_OPSET = 18, HD_VARIADIC = 1 << 16 };

#define HD_IN(index) (1U << (index))

/* Whether a set of HD_IN bits has this input. The last bit stands for all later inputs too. */
static inline bool hd_in_set(uint32_t set, int index) {
    return (set >> (index < 31 ? index : 31)) & 1;
}

typedef struct hd_op hd_op;
typedef struct hd_builder hd_builder;
struct hd_sample;

/* A value in a builder. HD_NONE is an absent input, an unwanted output or a zero gradient. */
typedef int32_t hd_value;
enum { HD_NONE = 0 };

/* An operator with its attributes. */
typedef struct hd_operation {
    const hd_op *op;
    const hd_attr *attrs;
} hd_operation;

/* An operation on values, as `expand` and `grad` see it. Read optional inputs with hd_node_input. */
typedef struct hd_node {
    hd_operation is;
    int input_count, output_count;
    const hd_value *in, *out;
    const char *layer; /* the name that users know it by; never NULL */
} hd_node;

/* An operation on views, as shape rules and kernels see it. An absent input has no dtype; ask hd_has_input. */
typedef struct hd_call {
    hd_operation is;
    int input_count, output_count;
    hd_view *in, *out;

    /* The rest is for back ends; see backend.h. */
    const struct hd_backend *backend;
    struct hd_pool *pool;
    uint32_t constant_inputs;
    bool is_planned; /* otherwise constant_inputs follows the history of calls, and must not sway a result */
    void *state;
    size_t scratch_bytes;
    hd_view scratch;
} hd_call;

typedef struct hd_grad_args {
    const hd_node *node;
    const hd_value *dout; /* for each output; HD_NONE is zero, but not all are */
    const bool *wanted;   /* for each input; only floating-point inputs ever are */
} hd_grad_args;

enum {
    HD_OP_ONNX = 1 << 0, /* ONNX has it, so it is imported and exported as it is */
    HD_OP_ELEMENTWISE =
        1 << 1,            /* with broadcasting; the output may overwrite an input of its type and layout */
    HD_OP_UPDATE = 1 << 2, /* the same, for several outputs; it reads each element before it writes */
    HD_OP_FIXES_SIZES = 1 << 5, /* `expand` writes its inputs' sizes in, so export needs them declared */
    HD_OP_FUSED = 1 << 3,       /* made by a pass, for a back end that has its kernel; `expand` defines it */
    HD_OP_NO_GRADIENT = 1 << 4 /* its outputs count as constants. Without this or `grad`, training is refused */
};

struct hd_op {
    const char *name;
    const char *summary; /* one line, for docs/operators.md */
    uint32_t flags;
    int min_inputs, max_inputs; /* the first min_inputs must be present */
    int max_outputs;            /* 0 means 1. A call always has the first, and may leave off later ones */
    const hd_attr *attrs;       /* every attribute that it takes, with its default */

    /* Sets of inputs. */
    uint32_t
        shape_reads;  /* whose elements `shape`, `view` or `expand` read: constants, contiguous on the host */
    uint32_t weights; /* where an imported constant is a learnable parameter */
    uint32_t statistics; /* where it is running state */

    /* Checks everything that kernels rely on and sets out[i].type. It sees types alone, but for shape_reads. */
    hd_status (*shape)(const hd_call *call, hd_error **err);
    /* Plain loops, the judge of every fast kernel. All views are contiguous, on the host, and some output is
     * not empty. It does not allocate, and fails only on bad data, such as an index out of range. */
    hd_status (*reference)(const hd_call *call, hd_error **err);
    /* What `reference` needs in call->scratch. NULL means nothing. */
    size_t (*scratch_bytes)(const hd_call *call);
    /* Sets the strides of out[0], and adds to its offset, which starts as that of in[0]. False if the strides
     * of in[0] allow no such view; contiguous ones always must. */
    bool (*view)(const hd_call *call);
    /* Sets out[i] for each of the node's outputs. It checks its inputs, with hd_b_fail. */
    void (*expand)(hd_builder *b, const hd_node *node, hd_value out[]);
    /* Sets din[i], of input i's type, for the wanted inputs. Written in other operators, so it has a gradient
     * too. */
    void (*grad)(hd_builder *b, const hd_grad_args *g, hd_value din[]);
    /* Arithmetic in one call; a multiply-add counts two. NULL means one for each output element. */
    double (*flops)(const hd_call *call);

    /* What a family of operators shares one rule through, such as the scalar function of an element-wise one.
     */
    const void *family;
    /* Draws one valid use of the operator. It drives the tests of gradients, strides and back ends. */
    void (*sample)(struct hd_sample *sample);
};

/* The registry: one line in registry.def declares hd_op_NAME and lists it. */
#define HD_OP(name) extern const hd_op hd_op_##name;
#include "ops/registry.def"
#undef HD_OP

size_t hd_op_count(void);
const hd_op *hd_op_at(size_t index);
const hd_op *hd_op_find(const char *name); /* NULL if unknown */

static inline bool hd_is_composite(const hd_op *op) {
    return !op->shape;
}

static inline bool hd_has_input(const hd_call *call, int index) {
    return index < call->input_count && call->in[index].type.dtype != HD_NO_DTYPE;
}

static inline hd_value hd_node_input(const hd_node *node, int index) {
    return index < node->input_count ? node->in[index] : HD_NONE;
}

/* The attribute as given, or else its default. The operator must declare it. */
const hd_attr *hd_attr_of(const hd_operation *is, const char *name);
int64_t hd_int_attr(const hd_operation *is, const char *name);
double hd_real_attr(const hd_operation *is, const char *name);
const char *hd_text_attr(const hd_operation *is, const char *name);

/* Checks the counts of inputs and outputs, and the names and kinds of attributes. */
hd_status hd_node_check(const hd_node *node, hd_error **err);
/* Runs the shape rule, checks its results and makes the outputs contiguous. */
hd_status hd_call_infer(const hd_call *call, hd_error **err);
double hd_call_flops(const hd_call *call);

#endif
