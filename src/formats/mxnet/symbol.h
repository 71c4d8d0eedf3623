/* NAME-symbol.json, of any version, as a list of nodes in the form of the latest. */
#ifndef HD_FORMATS_MXNET_SYMBOL_H
#define HD_FORMATS_MXNET_SYMBOL_H

#include <jansson.h>

#include "base/memory.h"
#include "base/names.h"

typedef struct hd_mx_entry {
    int node, output;
} hd_mx_entry;

typedef struct hd_mx_node {
    const char *name;
    const char *op;                /* as the file spells it; NULL for a variable */
    const struct hd_mx_type *type; /* NULL for a variable, and for an operator that is not supported */
    json_t *attrs;                 /* an object of strings */
    hd_mx_entry *in;               /* an operator among them comes earlier; a variable may lie anywhere */
    int in_count;
} hd_mx_node;

typedef struct hd_mx_symbol {
    hd_names variables; /* the first node of each name */
    hd_arena arena;
    json_t *root;
    int64_t version; /* major * 10000 + minor * 100 + patch */
    hd_mx_node *nodes;
    hd_mx_entry *heads;
    int node_count, head_count;
} hd_mx_symbol;

/* Fills a zeroed symbol from UTF-8. Free it after a failure too. Entries lead to the first variable of a name.
 */
hd_status hd_mx_symbol_parse(const char *text, hd_mx_symbol *symbol, hd_error **err);
void hd_mx_symbol_free(hd_mx_symbol *symbol);

/* An attribute's text, or NULL if it is absent or None. */
const char *hd_mx_attr(const hd_mx_node *node, const char *key);

#endif
