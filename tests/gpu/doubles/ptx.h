/* An interpreter of the PTX that clang makes from Hardy's kernels. It is strict: whatever it does not know is
 * an error, and so is any access that is out of bounds, misaligned or part of a race. */
#ifndef HD_TESTS_PTX_H
#define HD_TESTS_PTX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_THREADS = 256, MOST_OPERANDS = 6, NAME_SIZE = 128 };

/* Describes the first thing that went wrong, and gives false. */
bool fault(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* That description, or "". It is cleared by writing a NUL. */
extern char fault_text[400];
/* Ends the process if there is no memory. */
void *zeroed(size_t bytes);

/* Memory. Each allocation and each variable is a region of its own, at an address that the host cannot read. */

typedef enum space { GENERIC, GLOBAL, SHARED, LOCAL, CONST, PARAM } space;

uint64_t create_region(space where, size_t bytes, size_t alignment);
bool destroy_region(uint64_t address);
size_t region_size(uint64_t address);
/* For the host's copies. NULL if the range is not inside one region. */
char *region_bytes(uint64_t address, size_t bytes);

/* Two accesses race unless one of these lies between them. Nothing orders the blocks of one launch. */
void begin_launch(void);
void begin_block(void);
void pass_barrier(void);

/* Code. */

/* A register's bits above its type's are arbitrary, so each reader drops them. */
typedef struct type {
    char kind; /* b, u, s, f, or p for a predicate */
    int bits;
} type;

typedef struct operand {
    int reg;        /* -1 for a constant */
    uint64_t value; /* the constant, or what an address adds to its register */
} operand;

/* clang-format off */
#define OPCODES(X)                                                                                             \
    X(mov) X(cvta) X(selp) X(setp) X(cvt) X(add) X(sub) X(mul) X(mad) X(fma) X(div) X(rem) X(rcp) X(sqrt)      \
    X(neg) X(abs) X(min) X(max) X(and) X(or) X(xor) X(not) X(shl) X(shr) X(shf) X(bfe) X(popc) X(clz)          \
    X(ld) X(st) X(bra) X(bar) X(ret)
#define AS_OPCODE(name) OP_##name,
typedef enum opcode { OPCODES(AS_OPCODE) OP_pack, OP_unpack } opcode;
/* clang-format on */

/* What a comparison accepts, and the other modifiers. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };
enum { RN = 16, RNI = 32, RZI = 64, RMI = 128, RPI = 256, HIGH = 512, WIDE = 1024, LEFT = 2048 };

typedef struct instruction {
    opcode op;
    type type, from;
    unsigned modes;
    space space;
    int width; /* of a vector */
    int guard; /* a register, or -1 */
    bool guard_negated;
    operand at[MOST_OPERANDS];
    const char *label, *text; /* in the module's text */
} instruction;

/* The first registers are these. */
enum { TID, NTID, CTAID, NCTAID = CTAID + 3, SPECIAL_REGISTERS = NCTAID + 3 };

typedef struct symbol {
    char name[NAME_SIZE];
    uint64_t value; /* an address, the first of some registers, or the number of an instruction */
    enum { VARIABLE, REGISTER, REGISTERS, LABEL } kind;
    space space;
} symbol;

typedef struct scope {
    symbol *symbols;
    size_t count;
} scope;

typedef struct kernel {
    struct kernel *next;
    char name[NAME_SIZE];
    const char *text;
    const scope *outer;
    /* The rest is set by parse_kernel. */
    scope inner;
    instruction *code;
    size_t length;
    int register_count, most_threads;
} kernel;

typedef struct module {
    char *text;
    scope globals;
    kernel *kernels;
} module;

bool parse_module(module *m);
bool parse_kernel(kernel *k);
void destroy_module(module *m);
/* Sets the operation, the types and the modes from a word such as "ld.global.v4.f32". */
bool decode(char *word, instruction *out);
bool decode_type(const char *word, type *out);
bool decode_space(const char *word, space *out);

/* Running. Threads that are at the same instruction carry it out together. */

typedef uint64_t lane_values[MOST_THREADS];

typedef struct group {
    lane_values *registers;
    int count;
    uint8_t threads[MOST_THREADS];
} group;

/* An operand's value in thread t is values[t & mask]. */
typedef struct source {
    const uint64_t *values;
    unsigned mask;
} source;

static inline source source_of(const group *g, const operand *o) {
    return o->reg < 0 ? (source){&o->value, 0} : (source){g->registers[o->reg], MOST_THREADS - 1};
}

/* The low bits of x, extended as the type says. */
static inline uint64_t extend(uint64_t x, type t) {
    int spare = 64 - t.bits;
    return t.kind == 's' ? (uint64_t)((int64_t)(x << spare) >> spare) : x << spare >> spare;
}

bool compute(const instruction *i, const group *g);
bool move_data(const instruction *i, const group *g);
bool run_kernel(const kernel *k, const unsigned blocks[3], unsigned threads, void *const params[]);

#endif
