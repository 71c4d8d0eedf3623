/* A crash with no message, in the middle of setting up a convolution. */
#include <stdio.h>
#include <string.h>

#include "doctor/log/reading.h"

/* Room for the few lines that one layer prints. */
enum { SETUP_REACH = 600 };

static uint32_t hash_of(const char *name) {
    uint32_t hash = 2166136261U;
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 16777619U;
    return hash | 1;
}

/* Caffe prints the network's definition first, which tells the convolutions that are not named as such. */
static bool read_name(hd_log_reading *r, const hd_match *match) {
    char word[HD_WORD];
    hd_word_after(match->end, false, word);
    r->layer_name = hash_of(word);
    return true;
}

static bool read_convolution_type(hd_log_reading *r, const hd_match *match) {
    (void)match;
    r->convolutions[r->layer_name / 2 % HD_REMEMBERED_LAYERS] = r->layer_name;
    return true;
}

static bool read_setup(hd_log_reading *r, const hd_match *match) {
    char word[HD_WORD];
    hd_word_after(match->end, false, word);
    uint32_t hash = hash_of(word);
    bool follows_one = strcasestr(word, "relu") || strcasestr(word, "split") || strcasestr(word, "bn") ||
                       strcasestr(word, "scale") || strcasestr(word, "convert");
    bool is_convolution =
        r->convolutions[hash / 2 % HD_REMEMBERED_LAYERS] == hash || (strcasestr(word, "conv") && !follows_one);
    r->convolution_setup = is_convolution ? hd_log_window_offset(&r->window, match->end) : 0;
    return true;
}

/* It ends a layer's setup: "Top shape: 2 1 128 128 64 (2097152)". */
static bool read_shape(hd_log_reading *r, const hd_match *match) {
    int axes = 0;
    for (const char *at = match->end; at - match->end < 64 && (*at == ' ' || hd_is_digit(*at)); at++)
        axes += *at == ' ' && hd_is_digit(at[1]);
    r->five_axes |= axes == 5;
    r->convolution_setup = 0;
    return true;
}

static bool read_crash_in_setup(hd_log_reading *r, const hd_match *match) {
    hd_clue *clue = hd_blame(r, match, HD_LAYER_SETUP_CRASH, HD_ERROR);
    if (clue)
        HD_WRITE(clue->meaning, "The log shows where it crashed, and not why.%s",
                 r->five_axes ? " The data has five axes, and Caffe's own cuDNN code handles only four." : "");
    return true;
}

static bool read_crash(hd_log_reading *r, const hd_match *match) {
    int64_t since = hd_log_window_offset(&r->window, match->end) - r->convolution_setup;
    if (r->convolution_setup > r->unrelated && since < SETUP_REACH)
        read_crash_in_setup(r, match);
    return true;
}

#define CRASH                                                                                                  \
    "segmentation fault|segfault|sigsegv|signal 11>|exit code 139>|access "                                    \
    "violation|0xc0000005|段错误|記憶體區段錯誤|"                                                    \
    "speicherzugriffsfehler|erreur de segmentation|violación de segmento|errore di segmentazione|"            \
    "falha de segmenta|Ошибка сегментирования|세그멘테이션|セグメンテーション"

const hd_rule hd_layer_rules[] = {
    {read_name, 0, HD_NOTE, NULL, "<name:"},
    {read_convolution_type, 0, HD_NOTE, NULL, "<type: {|de}convolution"},
    {read_setup, 0, HD_NOTE, NULL, "setting up|{creating|initializing} layer"},
    {read_shape, 0, HD_NOTE, NULL, "top shape{:| for}|memory required for data|network initialization done"},
    {read_crash, 0, HD_ERROR, NULL, CRASH},
    {read_crash_in_setup, 0, HD_ERROR, NULL, "sigsegv ~1500 convolutionlayer ~12 ::layersetup"},
    {0}};
