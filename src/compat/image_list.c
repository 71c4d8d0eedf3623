#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"
#include "compat/record.h"
#include "formats/text/text.h"

static void trim_end(char *start, char *end) {
    while (end > start && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
}

static bool read_label(const char *word, int64_t *label) {
    char *rest;
    double number = hd_parse_either_mark(word, &rest);
    if (rest == word || *rest || !(fabs(number) <= INT32_MAX))
        return false;
    *label = (int64_t)number;
    return true;
}

/* The label is the last word, so a path may hold spaces, or else a spreadsheet's last cell. A line of one word
 * has the label 0. */
static hd_status split_line(char *line, struct hd_listed_image *item, hd_error **err) {
    char *word = line + strlen(line), *cell = word;
    while (word > line && !strchr(" \t\v\f", word[-1]))
        word--;
    while (cell > line && !strchr(",;", cell[-1]))
        cell--;
    if (word > line && read_label(word, &item->label))
        trim_end(line, word > line + 1 && strchr(",;", word[-2]) ? word - 2 : word);
    else if (cell > line && !strchr(cell, '.') && !strchr("0123456789", cell > line + 1 ? cell[-2] : '0') &&
             read_label(cell, &item->label))
        trim_end(line, cell - 1);
    else if (word > line)
        return hd_fail(err, HD_E_FORMAT,
                       "'%s' is no label; write each line as a path, a space and a whole number", word);
    item->name = hd_unquote(line);
    return HD_OK;
}

/* Caffe puts nothing between the root and the name. A folder's slash is added only where that cannot work. */
static hd_status add_root(const char *root, hd_arena *arena, const hd_image_list *list, hd_error **err) {
    const char *first = hd_arena_printf(arena, "%s%s", root, list->items[0].name);
    bool lacks_slash = first && access(first, F_OK) != 0 && hd_is_folder(root) && !hd_ends_with(root, "/");
    for (int64_t i = 0; i < list->count; i++) {
        list->items[i].path =
            hd_arena_printf(arena, "%s%s%s", root, lacks_slash ? "/" : "", list->items[i].name);
        if (!first || !list->items[i].path)
            return hd_fail_memory(err);
    }
    return HD_OK;
}

hd_status hd_image_list_read(const char *path, const char *root, hd_arena *arena, hd_image_list *list,
                             hd_error **err) {
    hd_buffer text = {0};
    HD_TRY(hd_read_text(path, &text, err));
    size_t lines = 1;
    for (size_t i = 0; i < text.size; i++)
        lines += text.data[i] == '\n';
    char *rest = hd_arena_strdup(arena, hd_buffer_text(&text));
    hd_buffer_free(&text);
    *list = (hd_image_list){.items = hd_arena_alloc(arena, lines, sizeof *list->items)};
    if (!rest || !list->items)
        return hd_fail_memory(err);
    for (int64_t number = 1; rest; number++) {
        char *line = hd_trim(strsep(&rest, "\n"));
        if (!line[strspn(line, ",;")])
            continue;
        list->items[list->count].line = number;
        hd_status status = split_line(line, &list->items[list->count++], err);
        HD_TRY(hd_error_within(err, status, "%s:%" PRId64, path, number));
    }
    if (list->count == 0)
        return hd_fail(err, HD_E_FORMAT, "%s: it lists no pictures; write a path and a label on each line",
                       path);
    return add_root(root, arena, list, err);
}
