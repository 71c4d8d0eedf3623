/* Whether a message is an error, a warning or mere quotation, and how the run went on after it. */
#include <string.h>

#include "doctor/log/reading.h"

/* A marker's reach where a paste has lost its line breaks. */
enum { LONGEST_MESSAGE = 320 };

static int64_t here(const hd_log_reading *r, const hd_match *match) {
    return hd_log_window_offset(&r->window, match->end);
}

hd_log_level hd_level_of(const hd_log_reading *r, const hd_match *match) {
    hd_log_level own = match->rule->level, tone = here(r, match) <= r->tone_until ? r->tone : HD_ERROR;
    if (here(r, match) <= r->quoted_until)
        return HD_QUOTED;
    if (own == HD_FATAL || tone == HD_FATAL)
        return HD_ERROR;
    return own < tone ? own : tone;
}

/* The end of the line, or of the next one if the marker stands alone. */
static const char *end_of_message(const hd_log_window *window, const char *at, int64_t reach) {
    for (int skipped = 0; skipped < 16 && (*at == ' ' || *at == '\n' || *at == ':'); skipped++)
        at++;
    size_t length = (size_t)hd_min(window->end - at, reach);
    const char *feed = memchr(at, '\n', length);
    return feed ? feed : at + length;
}

/* The rule's value is the marker's reach across lines, or 0 for the rest of its line. */
static void set_tone(hd_log_reading *r, const hd_match *match, hd_log_level tone) {
    const char *end = end_of_message(&r->window, match->end, LONGEST_MESSAGE);
    r->tone = tone;
    r->tone_from = here(r, match);
    r->tone_until = hd_max(hd_log_window_offset(&r->window, end), here(r, match) + match->rule->value);
}

static bool read_marker(hd_log_reading *r, const hd_match *match) {
    set_tone(r, match, match->rule->level);
    return true;
}

static bool read_failure(hd_log_reading *r, const hd_match *match) {
    r->unrelated = here(r, match);
    return read_marker(r, match);
}

static bool is_inside_warning(const hd_log_reading *r, const hd_match *match) {
    const char *marker = hd_log_window_at(&r->window, r->tone_from);
    return r->tone < HD_ERROR && here(r, match) <= r->tone_until &&
           !memchr(marker, '\n', (size_t)(match->end - marker));
}

/* "ValueError:" and a line's own "error:" tell of a failure. Those within a warning's sentence do not. */
static bool read_error_word(hd_log_reading *r, const hd_match *match) {
    const char *word = match->start;
    while (word > r->window.text && match->start - word < 32 && hd_is_letter(word[-1]))
        word--;
    bool starts_line = hd_starts_line(&r->window, word);
    if (strncmp(word, "dlerror", 7) == 0 || (!starts_line && is_inside_warning(r, match)))
        return true;
    return starts_line || word < match->start ? read_failure(r, match) : read_marker(r, match);
}

static void quote_until(hd_log_reading *r, const char *end) {
    r->quoted_until = hd_log_window_offset(&r->window, end);
}

static bool read_string(hd_log_reading *r, const hd_match *match) {
    const char *open = match->end + (*match->end == 'f' || *match->end == ' ');
    if (!hd_is_quote(*open))
        return true;
    const char *end = end_of_message(&r->window, open, LONGEST_MESSAGE);
    const char *close = memchr(open + 1, *open, (size_t)(end - open - 1));
    quote_until(r, close ? close : end);
    return true;
}

static bool read_constant(hd_log_reading *r, const hd_match *match) {
    char word[HD_WORD];
    quote_until(r, hd_word_after(match->end, false, word));
    return true;
}

static bool read_advice(hd_log_reading *r, const hd_match *match) {
    quote_until(r, end_of_message(&r->window, match->end, 60));
    return true;
}

static bool read_progress(hd_log_reading *r, const hd_match *match) {
    r->progress = here(r, match);
    return true;
}

static bool read_working_gpu(hd_log_reading *r, const hd_match *match) {
    r->unrelated = here(r, match);
    return true;
}

static bool read_symptom(hd_log_reading *r, const hd_match *match) {
    if (hd_level_of(r, match) == HD_ERROR)
        r->symptom = here(r, match);
    return true;
}

const hd_rule hd_tone_rules[] = {
    {read_marker, 0, HD_SETBACK, NULL,
     "warning{:|]}|<warn{|ing}>|<info>|<debug>|[w:|warnung:|aviso:|attention:|警告:|предупреждение:|경고:"},
    /* These programs go on after such lines, without the GPU. */
    {read_marker, 0, HD_WARNING, NULL,
     "<{i|w|e} {tensorflow|external|xla}/|^{i|w|e}{0|1}#|<{w|e}0000|^{cat|ls|grep|cp}:|"
     "<{i|w|e} {c|d|t}:/ ~100 tensorflow/"},
    {read_marker, 200, HD_WARNING, NULL,
     "could not {load dynamic|dlopen} library|couldn't open cuda library|failed call to cuinit|"
     "warning: cuda initialization"},
    {read_marker, 0, HD_NOTE, NULL, "^-->|-- could not find|^checking"},
    {read_marker, 300, HD_NOTE, NULL, "cmake warning|failed to load image python extension"},
    {read_marker, 0, HD_ERROR, NULL,
     "traceback (most recent|[-w|<make{:|[}|/bin/{sh|bash}:|what():|terminate called"},
    {read_failure, 0, HD_FATAL, NULL,
     "{0|1|2|3|4|5|6|7|8|9|)|collect2}: error{:|>}|fatal error|<fatal:|<f tensorflow/|check failed|[error]|"
     "panic{:|ked at}|错误:|錯誤:|エラー:|ошибка:|fehler:|erreur:|오류:|error while loading shared|"
     "^f{0|1}# ~60 .{cpp|cc|cu|h|hpp}:"},
    {read_failure, 400, HD_FATAL, NULL, "cmake error"},
    {read_error_word, 0, HD_FATAL, NULL, "error:|exception:"},

    {read_string, 0, HD_QUOTED, NULL, "<raise ~40 (|{print|printf|warn|warning}(|printf(stderr,|<if>|<return>"},
    {read_constant, 0, HD_QUOTED, NULL, "enumeration value|{<case|==|!=} cu"},
    {read_advice, 0, HD_QUOTED, NULL,
     "if you {see|get|encounter|run into|hit|experience|face|meet|are getting}|<to {avoid|prevent}>|in case of|"
     "{may|might|could|can} {cause|lead to|result in}"},

    {read_progress, 0, HD_NOTE, NULL,
     "<epoch#|<iteration#|<step#|loss#|accuracy#|it/s|s/it>|s/step|<done>|<finished>|<completed>|<passed>|"
     "model saved|successfully {built|installed}|built target|this is not a failure"},
    {read_working_gpu, 0, HD_NOTE, NULL, "creat{ed|ing} {|tensorflow} device ~50 gpu:#"},
    {read_symptom, 0, HD_FATAL, NULL,
     "failed to get convolution algorithm|dnn library {is not found|initialization failed}|in cudnn dso|"
     "{could not|failed to} create cu{dnn|blas} handle|"
     "cu{dnn|blas}_status_{not_initialized|internal_error|execution_failed|mapping_error}|"
     "unable to find {a valid cudnn algorithm|an engine}|blas {gemm|sgemm|xgemm} launch failed|"
     "cannot assign a device|no supported kernel for gpu|no opkernel was registered to support op cudnn|"
     "deserialize object on a cuda device|dst tensor is not initialized|resourceexhaustederror|"
     "invalid cuda --device|unable to initialize backend cuda|gpu device not found"},
    {read_symptom, 0, HD_NOTE, NULL,
     "<{cuda|cudnn|gpu|gpus}> ~40 {<not>|unavailable|<required>}|"
     "<{no|not|without|requires|require|needs|need|find|enough}> ~30 <{cuda|cudnn|gpu|gpus|nvidia}>"},
    {0}};
