/* The size that compressed data will have, in time that follows its own size. */
#ifndef HD_FORMATS_TEXT_DEFLATE_LENGTH_H
#define HD_FORMATS_TEXT_DEFLATE_LENGTH_H

#include "base/common.h"

/* Adds the bytes that the bare deflate stream at `at` stands for to *length, and gives the stream's end. It
 * gives NULL where it stops early: at damage that it notices, or once *length is past `most`. */
const uint8_t *hd_deflate_length(const uint8_t *at, const uint8_t *end, uint64_t most, uint64_t *length);

#endif
