/* Messages about a file that is missing, or that lacks a version. The file's name decides the cause. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "doctor/log/reading.h"

enum { AFTER = 1, LINKING = 2, HEADERS_ONLY = 4 };

static const char *base_name(const char *path) {
    for (const char *at = path; *at; at++)
        path = *at == '/' || *at == '\\' ? at + 1 : path;
    return path;
}

static const hd_stack_file *find_role(const hd_log_reading *r, const char *name, hd_file_role role) {
    const hd_phrase *phrase = hd_phrases_find(r->files, name);
    return phrase && hd_stack_files[phrase->value].role == role ? &hd_stack_files[phrase->value] : NULL;
}

/* A header goes by all that an #include would say, so that torch/cuda.h is not taken for cuda.h. */
static const hd_stack_file *identify(const hd_log_reading *r, const char *path, const char **name) {
    *name = base_name(path);
    if (!strpbrk(path, "./-") && strncasecmp(*name, "lib", 3) != 0)
        return find_role(r, *name, HD_COMPILER);
    const hd_stack_file *file = hd_find_library(r->files, *name);
    file = file ? file : find_role(r, *name, HD_COMPILER);
    /* In a log that was written out as a string, a line begins with \n. */
    if (!file && *name > path && (*name)[-1] == '\\' && **name == 'n')
        file = hd_find_library(r->files, ++*name);
    if (file)
        return file;
    *name = path;
    for (const char *at = path; (at = strstr(at, "include")); at++)
        *name = at[7] == '/' || at[7] == '\\' ? at + 8 : *name;
    return find_role(r, *name, HD_HEADER);
}

static bool is_filler(const char *word) {
    static const char *const fillers[] = {"the",     "any", "of",         "module", "file", "source",
                                          "include", "dll", "dynamic",    "shared", "cuda", "native",
                                          "library", "lib", "executable", "program"};
    for (size_t i = 0; i < HD_COUNT(fillers); i++)
        if ((word[0] | 0x20) == fillers[i][0] && strcasecmp(word, fillers[i]) == 0)
            return true;
    return false;
}

/* These two say whether a line break ended the path. A quoted one may hold spaces. */
static bool path_before(const hd_log_window *window, const char *at, bool join, char word[HD_WORD]) {
    const char *start = hd_word_before(window, at, join, word);
    return start > window->text && start[-1] == '\n';
}

static bool path_after(const hd_log_window *window, const char *at, bool join, char word[HD_WORD]) {
    const char *end = hd_word_after(at, false, word);
    for (int skipped = 0; skipped < 4 && is_filler(word); skipped++) {
        at = end;
        end = hd_word_after(at, false, word);
    }
    end = join ? hd_word_after(at, true, word) : end;
    const char *quote = at + (*at == ':');
    quote += *quote == ' ';
    const char *close = hd_is_quote(*quote) && !hd_is_quote(*end)
                            ? memchr(quote + 1, *quote, (size_t)hd_min(window->end - quote - 1, HD_WORD))
                            : NULL;
    if (close && (quote[1] == '/' || quote[2] == ':'))
        hd_word_before(window, close, join, word);
    return *end == '\n';
}

static void blame_library(hd_log_reading *r, const hd_match *match, const hd_stack_file *file,
                          const char *name) {
    hd_log_level level = hd_level_of(r, match);
    bool linking = match->rule->value & LINKING || name[0] == '-';
    if (file->role == HD_DRIVER_LIBRARY && !linking) {
        hd_clue *clue = hd_blame(r, match, HD_DRIVER_MISSING, level);
        if (clue)
            HD_WRITE(clue->meaning, "%.100s is part of the driver, and no toolkit or pip package has it.",
                     name);
        return;
    }
    /* Frameworks look for these as they start, and complain whether or not they will need them. */
    if (level < HD_ERROR && (file->role == HD_EXTRA_LIBRARY || strcasestr(name, "cudart")))
        return;
    hd_clue *clue = hd_blame(r, match, HD_LIBRARY_MISSING, level);
    if (!clue)
        return;
    hd_label release = hd_release_of_library(name);
    HD_WRITE(clue->meaning,
             "The %s does not find %.100s%s%s. The log does not show whether another version is installed.",
             linking ? "linker" : "loader", name, release.text[0] ? ", which is part of " : "", release.text);
    if (file->role == HD_DRIVER_LIBRARY)
        HD_WRITE(clue->fix,
                 "Link against the toolkit's stub (-L$CUDA_HOME/lib64/stubs), or install the driver.");
}

static void blame_file(hd_log_reading *r, const hd_match *match, const hd_stack_file *file, const char *name) {
    if (file->role < HD_HEADER) {
        blame_library(r, match, file, name);
        return;
    }
    bool is_header = file->role == HD_HEADER;
    /* The driver can stand in for ptxas. */
    if (strncasecmp(name, "ptxas", 5) == 0 && hd_level_of(r, match) < HD_ERROR)
        return;
    hd_clue *clue =
        hd_blame(r, match, is_header ? HD_HEADER_MISSING : HD_TOOLKIT_MISSING, hd_level_of(r, match));
    if (clue && !is_header)
        HD_WRITE(clue->meaning, "%.100s, which is part of the toolkit, cannot be started.", name);
    else if (clue && strncasecmp(name, "cudnn_", 6) == 0)
        HD_WRITE(clue->meaning,
                 "%.100s is not on the include path. Since cuDNN 8 the header is several files, so "
                 "either only cudnn.h was copied, or this cuDNN is older.",
                 name);
    else if (clue)
        HD_WRITE(clue->meaning, "%.100s is not on the include path.", name);
}

static bool read_missing_file(hd_log_reading *r, const hd_match *match) {
    char word[HD_WORD];
    const hd_stack_file *file = NULL;
    const char *name;
    for (int join = 0, may_wrap = true; join < 2 && may_wrap && !file; join++) {
        may_wrap = match->rule->value & AFTER ? path_after(&r->window, match->end, join, word)
                                              : path_before(&r->window, match->start, join, word);
        file = identify(r, word, &name);
    }
    if (file && (file->role == HD_HEADER || !(match->rule->value & HEADERS_ONLY)))
        blame_file(r, match, file, name);
    return true;
}

/* The last term is the file's ending, for messages that may be in any language. */
static bool read_file_by_ending(hd_log_reading *r, const hd_match *match) {
    char word[HD_WORD];
    const char *name;
    hd_word_before(&r->window, match->end, false, word);
    const hd_stack_file *file = identify(r, word, &name);
    if (file)
        blame_file(r, match, file, name);
    return true;
}

/* Java names its own binding first, and the library that the binding needs only in a later "Caused by". */
static bool read_java_binding(hd_log_reading *r, const hd_match *match) {
    hd_clue *clue = hd_blame(r, match, HD_LIBRARY_MISSING, HD_WARNING);
    if (clue)
        HD_WRITE(clue->meaning,
                 "Java's binding does not load, most often for want of the CUDA library behind it.");
    r->symptom = hd_log_window_offset(&r->window, match->end) + 1;
    return true;
}

/* NVIDIA's libraries name the versions of their symbols after themselves. */
static bool read_symbol_version(hd_log_reading *r, const hd_match *match) {
    char word[HD_WORD];
    const char *start = match->rule->value & AFTER ? match->end : match->start;
    for (int tries = 0; tries < 16 && start < match->end && strncasecmp(start, "lib", 3) != 0; tries++)
        start++;
    hd_word_after(start == match->end && start - r->window.text >= 3 ? start - 3 : start, false, word);
    const hd_stack_file *file = hd_find_library(r->files, word);
    /* A linker that finds no such library at all goes on to list each of its symbols. */
    if (!file || (match->rule->value & LINKING && r->clues[HD_LIBRARY_MISSING][HD_ERROR].first))
        return true;
    hd_clue *clue = hd_blame(r, match, HD_TOOLKIT_MISMATCH, hd_level_of(r, match));
    if (clue)
        HD_WRITE(clue->meaning,
                 "The %.100s that was found lacks a symbol that another part needs, so the two are "
                 "from different releases.",
                 word);
    return true;
}

#define NO_SUCH_FILE                                                                                                                                \
    "no such file|没有那个文件|沒有此一檔案|そのようなファイル|그런 파일이나|Нет такого файла|datei oder " \
    "verzeichnis nicht|"                                                                                                                            \
    "aucun fichier ou|no existe el {fichero|archivo}|arquivo ou diret|file o directory non|böyle bir dosya"
#define CANNOT_OPEN_LIBRARY                                                                                                                              \
    "cannot open shared object|kann die shared-object|ne peut ouvrir le fichier d'objet|impossibile aprire "                                             \
    "il file|"                                                                                                                                           \
    "no se puede abrir el {fichero|archivo}|não é possível abrir arquivo|невозможно открыть разделяемый|"                 \
    "共有オブジェクトファイルを開けません|无法打开共享|無法開啟共用|{동적|공유} 오브젝트 파일을|paylaşımlı " \
    "nesne"
#define NO_SUCH_COMMAND                                                                                        \
    "command not found|kommando nicht gefunden|befehl nicht gefunden|commande introuvable|orden no "           \
    "encontrada|"                                                                                              \
    "comando {non trovato|não encontrado}|команда не "                                               \
    "найдена|未找到命令|命令未找到|コマンドが見つかりません|명령{어|}{를|을} 찾을"
#define CANNOT "{could not|couldn't|cannot|can not|can't|unable to|failed to}"

const hd_rule hd_file_rules[] = {
    {read_missing_file, 0, HD_ERROR, NULL,
     NO_SUCH_FILE "|" CANNOT_OPEN_LIBRARY "|" NO_SUCH_COMMAND "|{|=>|file|was|is} not found|is missing|"
                  "{could not|cannot} {|be} {found|loaded}|does not exist|が見つかりません"},
    {read_missing_file, AFTER, HD_ERROR, NULL,
     CANNOT " {find|locate|load|open|dlopen}|"
            "library not loaded|error loading shared library|no such file or directory{:|):}|permission "
            "denied:|找不到|unable to execute|"
            "{failed to execute|cannot run program|dllnotfoundexception}"},
    {read_missing_file, AFTER | LINKING, HD_FATAL, NULL,
     "{ld|ld.bfd|ld.exe}: ~8 {cannot find|unable to find library|library not found for|ne peut {|pas} trouver|"
     "no se puede encontrar|impossibile trovare|não foi possível localizar|невозможно найти|找不到}"},
    {read_missing_file, LINKING, HD_FATAL, NULL,
     ", needed by ~300 {, not found|missing and no known rule|. stop}"},
    {read_missing_file, AFTER | HEADERS_ONLY, HD_FATAL, NULL,
     "fatal error:|error fatal:|erreur fatale:|schwerwiegender fehler:|致命错误:|嚴重錯誤:|致命的エラー:|"
     "фатальная ошибка:|erro fatal:|errore fatale:|ölümcül hata:"},
    {read_file_by_ending, 0, HD_ERROR, NULL, "c1083: ~80 .{h|hpp|cuh}>|winerror 126] ~400 .dll"},
    {read_file_by_ending, LINKING, HD_FATAL, NULL, "lnk{1181|1104}: ~300 .lib>"},
    {read_java_binding, 0, HD_WARNING, NULL,
     "no {jnicu|jcuda|jcublas|jcudnn} ~40 in java.library.path|"
     "{jnicu|jcuda|nd4jcuda} ~40 .dll: can't find dependent"},
    {read_symbol_version, AFTER, HD_ERROR, NULL, "undefined symbol ~700 , version lib"},
    {read_symbol_version, 0, HD_ERROR, NULL, "version lib ~40 not {found|defined in file}"},
    {read_symbol_version, AFTER | LINKING, HD_FATAL, NULL, "undefined reference ~300 @lib"},
    {0}};
