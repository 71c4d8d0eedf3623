/* A GPU architecture that the compiler refuses: it is either gone from this toolkit, or yet to come. */
#include <stdio.h>
#include <stdlib.h>

#include "doctor/log/reading.h"

/* From "86" or "8.6". */
static int arch_at(const char *number) {
    char *end;
    long arch = strtol(number, &end, 10);
    if (arch < 13 && *end == '.' && hd_is_digit(end[1]))
        arch = arch * 10 + (end[1] - '0');
    return arch >= 10 && arch < 1000 ? (int)arch : 0;
}

static bool read_toolkit_release(hd_log_reading *r, const hd_match *match) {
    int release = hd_parse_release(match->numbers[0]);
    const hd_toolkit *toolkit = hd_find_toolkit(release);
    if (toolkit && release < toolkit->release + 200 && match->rule->value > r->toolkit_certainty) {
        r->toolkit_release = release;
        r->toolkit_certainty = match->rule->value;
    }
    return true;
}

static bool read_target(hd_log_reading *r, const hd_match *match) {
    int arch = arch_at(match->numbers[0]);
    if (arch && !r->arch) {
        r->oldest_arch = r->oldest_arch && r->oldest_arch < arch ? r->oldest_arch : arch;
        r->newest_arch = r->newest_arch > arch ? r->newest_arch : arch;
    }
    return true;
}

static bool read_refusal(hd_log_reading *r, const hd_match *match) {
    int arch = match->numbers[0] ? arch_at(match->numbers[0]) : 0;
    if (arch && hd_level_of(r, match) == HD_ERROR && hd_note_clue(r, match, &r->refused_arch))
        r->arch = arch;
    return true;
}

/* TensorFlow goes on without a ptxas that is too old. */
static bool read_recovery(hd_log_reading *r, const hd_match *match) {
    (void)match;
    r->arch = 0;
    r->refused_arch.first = 0;
    return true;
}

/* NVRTC is asked for the architecture of the GPU at hand, and does not say what that was. */
static bool read_unnamed_refusal(hd_log_reading *r, const hd_match *match) {
    hd_clue *clue = hd_blame(r, match, HD_TOOLKIT_TOO_OLD, hd_level_of(r, match));
    if (clue)
        HD_WRITE(clue->meaning, "The compiler does not know the architecture that it was asked for. Most often "
                                "the GPU is newer than the toolkit.");
    return true;
}

/* For an architecture that some toolkits had not yet, and others no longer have. nvcc reports the first target
 * that it refuses, so the others in the log tell its age. */
static bool looks_dropped(const hd_log_reading *r) {
    if (r->oldest_arch && r->oldest_arch < 50)
        return false;
    return r->newest_arch >= 75 || r->arch < 60;
}

void hd_conclude_arch(hd_log_reading *r) {
    if (!r->arch)
        return;
    const hd_toolkit *first = hd_first_toolkit_for(r->arch), *last = hd_last_toolkit_for(r->arch);
    const hd_toolkit *used = hd_find_toolkit(r->toolkit_release);
    /* Then the log's version is not that of the nvcc that ran. */
    if (used && hd_toolkit_has_arch(used, r->arch))
        used = NULL;
    bool is_gone = last ? last[1].release != 0 : r->arch < hd_toolkits[0].oldest_arch;
    bool is_unsure = !used && is_gone && r->arch >= 50;
    bool dropped = used ? r->arch < used->oldest_arch : is_unsure ? looks_dropped(r) : is_gone;

    hd_clue *clue = &r->clues[dropped ? HD_ARCH_DROPPED : HD_TOOLKIT_TOO_OLD][HD_ERROR];
    *clue = r->refused_arch;
    char toolkits[200], ours[100] = "";
    if (!first || !last)
        HD_WRITE(toolkits, "is %s than every toolkit that Hardy knows", dropped ? "older" : "newer");
    else if (!is_gone)
        HD_WRITE(toolkits, "came with CUDA %s", hd_release_text(first->release).text);
    else if (first == hd_toolkits)
        HD_WRITE(toolkits, "is in CUDA up to %s", hd_release_text(last->release).text);
    else
        HD_WRITE(toolkits, "is in CUDA %s to %s", hd_release_text(first->release).text,
                 hd_release_text(last->release).text);
    if (used)
        HD_WRITE(ours, " This toolkit is %s.", hd_release_text(r->toolkit_release).text);
    HD_WRITE(clue->meaning, "Compute capability %s %s.%s", hd_arch_text(r->arch).text, toolkits,
             is_unsure ? " This toolkit is older or newer than those: nvcc --version tells which." : ours);
    if (!dropped && first)
        HD_WRITE(clue->fix, "Upgrade to CUDA %s or later, or remove that target if no GPU of yours needs it.",
                 hd_release_text(first->release).text);
}

const hd_rule hd_arch_rules[] = {
    {read_toolkit_release, 3, HD_NOTE, NULL, "cuda{-|/|_|}# ~12 /bin/nvcc"},
    {read_toolkit_release, 2, HD_NOTE, NULL,
     "compilation tools, release#|cuda compiler identification is nvidia#|cuda detected#|"
     "cuda_{|v}# ~8 .targets|found cuda{|toolkit}: ~120 version#"},
    {read_toolkit_release, 1, HD_NOTE, NULL, "/cuda{-|/}#"},
    {read_target, 0, HD_NOTE, NULL, "compute_#|sm_#"},
    {read_refusal, 0, HD_FATAL, NULL,
     "unsupported {|cuda} gpu architecture{|:} {compute_|sm_|lto_}#|"
     "value {compute_|sm_}# ~8 is not defined for option|unknown cuda arch#"},
    {read_recovery, 0, HD_NOTE, NULL, "relying on driver to perform ptx"},
    {read_unnamed_refusal, 0, HD_ERROR, NULL,
     "invalid value for --gpu-architecture|unsupported gpu architecture compute_{native|all}"},
    {0}};
