/* Compilers', linkers' and loaders' errors about names and arguments, judged by the tables of API changes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "doctor/log/reading.h"

enum { AFTER = 1, AT_LAST_TERM = 2, LINKING = 4, LOADING = 8, MEMBER = 16, IN_TEMPLATE = 32 };
enum { FEWER = -1, COUNTED = 0, MORE = 1 };

static void raise_to(int *bound, int release) {
    *bound = release > *bound ? release : *bound;
}

static void lower_to(int *bound, int release) {
    *bound = *bound == 0 || release < *bound ? release : *bound;
}

static const hd_api_change *find_change(const hd_log_reading *r, const char *name) {
    /* The table ignores case, which would let Caffe's CuDNNLRNLayer pass for one of cudnnLRN*. */
    const hd_phrase *phrase = strncmp(name, "CuD", 3) == 0 ? NULL : hd_phrases_find(r->names, name);
    return phrase ? &hd_api_changes[phrase->value] : NULL;
}

/* Windows puts __imp_ before a symbol, macOS an underscore, and ELF its version after. */
static const hd_api_change *identify(const hd_log_reading *r, int flags, char word[HD_WORD]) {
    word[strcspn(word, "@")] = '\0';
    if (flags & MEMBER) {
        char member[HD_WORD + 16] = "cudaDeviceProp.";
        memcpy(member + strlen(member), word, strlen(word) + 1);
        return find_change(r, member);
    }
    const hd_api_change *change = find_change(r, word);
    size_t prefix = strncmp(word, "__imp_", 6) == 0 ? 6 : word[0] == '_';
    return change || prefix == 0 ? change : find_change(r, word + prefix);
}

static bool is_near(const hd_log_window *window, const char *at, const char *text) {
    const char *start = at - hd_min(at - window->text, 100), *end = at + hd_min(window->end - at, 100);
    return memmem(start, (size_t)(end - start), text, strlen(text)) != NULL;
}

static void note_missing(hd_log_reading *r, const hd_match *match, const hd_api_change *change,
                         const char *name) {
    bool is_symbol = match->rule->value & (LINKING | LOADING);
    if (change->product == HD_DRIVER) {
        hd_clue *clue =
            hd_blame(r, match, HD_DRIVER_TOO_OLD, match->rule->value & LOADING ? HD_ERROR : HD_QUOTED);
        if (clue)
            HD_WRITE(clue->meaning, "The driver lacks %.100s, which came with CUDA %s.", name,
                     hd_release_text(change->added).text);
        return;
    }
    hd_api_errors *errors = &r->apis[change->product];
    if (!change->removed && change->added <= (is_symbol ? 200 : 0)) {
        errors->lacks_basics = true;
        return;
    }
    raise_to(&errors->code_from, change->added);
    errors->is_about_library |= is_symbol;
    hd_clue *clue = change->removed ? &errors->too_new : &errors->too_old;
    if (hd_note_clue(r, match, clue))
        HD_WRITE(clue->meaning, "%.100s %s in %s %s.", name, change->removed ? "was removed" : "came",
                 change->product == HD_CUDNN ? "cuDNN" : "CUDA",
                 hd_short_release_text(change->removed ? change->removed : change->added).text);
    if (change->removed) {
        lower_to(&errors->code_below, change->removed);
        raise_to(&errors->removed_from, change->removed);
        lower_to(&errors->removed_added, change->added);
    } else {
        lower_to(&errors->header_below, change->added);
    }
}

/* A framework's own macro for checking CUDA calls, such as CUDA_CALL or CHECK_CUDNN. */
static bool is_checking_macro(const char *word) {
    return (strstr(word, "CALL") || strstr(word, "CHECK")) &&
           (strstr(word, "CUDA") || strstr(word, "CUDNN") || strstr(word, "CUBLAS") || strstr(word, "CURAND"));
}

static bool read_missing_name(hd_log_reading *r, const hd_match *match) {
    int flags = match->rule->value;
    char word[HD_WORD];
    const hd_api_change *change = NULL;
    /* Joined first, since half of a wrapped name may be another name. Going forward, a quote must close it. */
    for (int join = 1; join >= 0 && !change; join--) {
        const char *end = flags & (AFTER | AT_LAST_TERM)
                              ? hd_word_after(flags & AFTER ? match->end : match->last, join, word)
                              : hd_word_before(&r->window, match->last, join, word);
        if (!join || !(flags & (AFTER | AT_LAST_TERM)) || hd_is_quote(*end))
            change = identify(r, flags, word);
    }
    if (change && hd_level_of(r, match) >= HD_WARNING &&
        (!(flags & MEMBER) || is_near(&r->window, match->end, "cudaDeviceProp")))
        note_missing(r, match, change, word);
    hd_clue *clue = !change && flags & IN_TEMPLATE && is_checking_macro(word)
                        ? hd_blame(r, match, HD_COMPILER_TOO_NEW, hd_level_of(r, match))
                        : NULL;
    if (clue) {
        HD_WRITE(clue->meaning,
                 "The framework's own macro %.100s is not defined where a template uses it. GCC 6 "
                 "let that pass while the template was unused, and later ones do not.",
                 word);
        HD_WRITE(clue->fix,
                 "Mend the order of the includes so that the macro is defined first, add -fpermissive, "
                 "or use GCC 6 (CC, CXX, nvcc -ccbin).");
    }
    return true;
}

static void note_arguments(hd_log_reading *r, const hd_match *match, const hd_signature_change *change,
                           bool old_call) {
    hd_api_errors *errors = &r->apis[HD_CUDNN];
    hd_clue *clue = old_call ? &errors->too_new : &errors->too_old;
    if (hd_note_clue(r, match, clue))
        HD_WRITE(clue->meaning, "%s went from %d arguments to %d in cuDNN %d.", change->name, change->before,
                 change->after, change->release / 100);
    if (old_call) {
        lower_to(&errors->code_below, change->release);
        raise_to(&errors->header_from, change->release);
    } else {
        raise_to(&errors->code_from, change->release);
        lower_to(&errors->header_below, change->release);
    }
}

static const hd_signature_change *signature_at(const char *at) {
    char word[HD_WORD];
    for (int join = 0; join < 2; join++) {
        hd_word_after(at, join, word);
        for (const hd_signature_change *change = hd_signature_changes; change->name; change++)
            if ((word[5] | 0x20) == (change->name[5] | 0x20) && strcasecmp(word, change->name) == 0)
                return change;
    }
    return NULL;
}

/* The last term is the start of a name, which may be the return type's. */
static bool read_arguments(hd_log_reading *r, const hd_match *match) {
    const hd_signature_change *change =
        hd_is_letter(*match->end) || *match->end == '\n' ? signature_at(match->last) : NULL;
    if (!change)
        return false;
    bool old_call = (match->rule->value == FEWER) == (change->after > change->before);
    if (match->rule->value == COUNTED) {
        /* MSVC gives the count that was passed, and Clang the count that is wanted. */
        const char *number = match->end;
        char word[HD_WORD];
        number = hd_word_after(number, false, word);
        const char *end = number + hd_min(r->window.end - number, 600);
        const char *wanted = memmem(number, (size_t)(end - number), "viable: requires ", 17);
        number = wanted ? wanted + 17 : number + strcspn(number, "0123456789\n");
        long count = strtol(number, NULL, 10);
        if (count != change->before && count != change->after)
            return true;
        old_call = (count == change->after) == (wanted != NULL);
    }
    note_arguments(r, match, change, old_call);
    return true;
}

/* Older releases of nvcc do not say which call it was. Nearly all of cuDNN's calls that changed have grown. */
static bool read_unnamed_call(hd_log_reading *r, const hd_match *match) {
    bool fewer = match->rule->value == FEWER;
    hd_clue *clue = hd_blame(r, match, fewer ? HD_CUDNN_TOO_NEW : HD_CUDNN_TOO_OLD, HD_ERROR);
    if (clue)
        HD_WRITE(clue->meaning,
                 "A call in the cuDNN code has too %s arguments. The log does not name it, but "
                 "cuDNN's calls gained arguments in releases 4 to 7.",
                 fewer ? "few" : "many");
    return true;
}

static bool read_cudnn_release(hd_log_reading *r, const hd_match *match) {
    long number = strtol(match->numbers[0], NULL, 10);
    int release = number < 10      ? hd_parse_release(match->numbers[0])
                  : number < 10000 ? (int)number / 1000 * 100
                                   : 900;
    r->cudnn_release = release >= 200 ? release : r->cudnn_release;
    return true;
}

/* "2 to 4", "4" or "up to 4". */
static hd_label span_text(int from, int below) {
    hd_label label;
    int first = from / 100, last = (below - 1) / 100;
    if (first < 2 && last > 1)
        HD_WRITE(label.text, "%d or earlier", last);
    else if (first < last)
        HD_WRITE(label.text, "%d to %d", first, last);
    else
        HD_WRITE(label.text, "%d", last);
    return label;
}

/* A removed name is also missing from the releases before it came, so other signs can make it "too old". */
static bool is_too_new(const hd_api_errors *errors, int stated) {
    if (!errors->too_new.first)
        return false;
    int least = errors->header_from ? errors->header_from : errors->removed_from;
    if (!errors->too_old.first)
        return errors->header_from || !stated || stated >= errors->removed_added;
    return least < errors->header_below ||
           (errors->header_from && errors->too_new.first < errors->too_old.first);
}

static void conclude(hd_log_reading *r, hd_stack_part product) {
    const hd_api_errors *errors = &r->apis[product];
    bool is_cudnn = product == HD_CUDNN, too_new = is_too_new(errors, is_cudnn ? r->cudnn_release : 0);
    const hd_clue *seen = too_new || !errors->too_old.first ? &errors->too_new : &errors->too_old;
    if (!seen->first || (errors->lacks_basics && !errors->header_from))
        return;
    hd_cause cause = is_cudnn  ? (too_new ? HD_CUDNN_TOO_NEW : HD_CUDNN_TOO_OLD)
                     : too_new ? HD_TOOLKIT_TOO_NEW
                               : (errors->is_about_library ? HD_TOOLKIT_MISMATCH : HD_TOOLKIT_TOO_OLD);
    hd_clue *clue = &r->clues[cause][HD_ERROR];
    const char *name = is_cudnn ? "cuDNN" : "CUDA", *met = errors->is_about_library ? "library" : "header";
    *clue = *seen;
    if (too_new) {
        int least = (int)hd_max(errors->header_from, errors->removed_from);
        hd_label span = span_text(errors->code_from, errors->code_below);
        HD_WRITE(clue->meaning, "%.200s This code expects %s %s; the %s is %s or later.", seen->meaning, name,
                 span.text, met, hd_short_release_text(least).text);
        if (is_cudnn)
            HD_WRITE(clue->fix, "Use cuDNN %s, update the code, or build without cuDNN.", span.text);
    } else {
        int below = errors->header_below ? errors->header_below : errors->removed_added;
        HD_WRITE(clue->meaning, "%.200s This code expects %s %s or later; the %s is older than %s.",
                 seen == &errors->too_old ? seen->meaning : "The name is missing from older releases too.",
                 name, hd_short_release_text(errors->code_from).text, met, hd_short_release_text(below).text);
    }
}

void hd_conclude_apis(hd_log_reading *r) {
    conclude(r, HD_CUDNN);
    conclude(r, HD_TOOLKIT);
}

#define TOO_FEW                                                                                                                   \
    "{too few arguments|zu wenige argumente|trop peu d'arguments|faltan argumentos|слишком мало аргументов|" \
    "实参太少|参数太少|引数が少な|c2198:}"
#define TOO_MANY                                                                                                                    \
    "{too many arguments|zu viele argumente|trop d'arguments|demasiados argumentos|слишком много аргументов|" \
    "实参太多|参数太多|引数が多す|c2197:}"

const hd_rule hd_api_rules[] = {
    {read_missing_name, 0, HD_FATAL, NULL,
     "was not declared|has not been declared|undeclared|does not name a type|is undefined|identifier not found|"
     ", referenced from|could not be located in the dynamic|wurde {in diesem|nicht deklariert}|"
     "nicht deklariert|bezeichnet keinen typ|n'a pas été déclaré|non déclaré|ne nomme pas un type|"
     "no se {declar|ha declarado}|no nombra a un tipo|не {описан|был декларирован|является именем типа}|"
     "在此作用|未声明|不是一个类型名|沒有命名一個類型|が宣言されていません|未定义的引用|の暗黙的な宣言"},
    {read_missing_name, AFTER, HD_FATAL, NULL,
     "use of undeclared identifier|unknown type name|undeclared function|implicit declaration of function|"
     "{c2065|c3861}:|syntax error: identifier|нет декларации|неизвестное имя типа|неявная декларация функции|"
     "unbekannter typname|implizite deklaration der funktion|implicite de la fonction|隐式声明函数|"
     "未知的类型名|未定义标识符|不明な型名|nom de type|nombre de tipo|implícita de la función"},
    {read_missing_name, AFTER | IN_TEMPLATE, HD_ERROR, NULL,
     "there are no arguments to|es gibt keine argumente für|il n'y a pas d'argument pour|"
     "no hay argumentos para"},
    {read_missing_name, IN_TEMPLATE, HD_ERROR, NULL,
     "的实参不依赖模板参数|的引數不依賴|не имеет аргументов, зависящих"},
    {read_missing_name, AFTER | LINKING, HD_FATAL, NULL,
     "undefined reference to {|symbol}|unresolved external symbol|indéfinie vers|nicht definierter verweis auf|"
     "referencia a|referência não definida para|неопределённая ссылка на|无法解析的外部符号"},
    {read_missing_name, AT_LAST_TERM | LINKING, HD_FATAL, NULL, "lnk20{01|19}: ~60 <cu"},
    {read_missing_name, AFTER | LOADING, HD_ERROR, NULL,
     "undefined symbol:|symbol not found:|attributeerror: function|cannot resolve symbol"},
    {read_missing_name, AFTER | MEMBER, HD_FATAL, NULL,
     "has no {member|field}|no member named|c2039:|kein element namens|pas de membre nommé|элемента с именем|"
     "没有名为|un miembro llamado"},
    {read_missing_name, MEMBER, HD_FATAL, NULL, "is not a member of|という名前のメンバ"},

    {read_arguments, FEWER, HD_FATAL, NULL, TOO_FEW " ~200 cudnn"},
    {read_arguments, MORE, HD_FATAL, NULL, TOO_MANY " ~200 cudnn"},
    {read_arguments, COUNTED, HD_FATAL, NULL, "{c2660:|no matching function for call to} ~8 cudnn"},
    {read_unnamed_call, FEWER, HD_FATAL, NULL, "cudnn ~40 ): error: too few arguments in function call"},
    {read_unnamed_call, MORE, HD_FATAL, NULL, "cudnn ~40 ): error: too many arguments in function call"},
    {read_cudnn_release, 0, HD_NOTE, NULL,
     "found cudnn{|: ver.|: version}#|define cudnn_major#|cudnn version#"},
    {0}};
