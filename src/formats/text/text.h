/* Files as people save them: perhaps gzipped, and in any of the usual encodings of text. */
#ifndef HD_FORMATS_TEXT_TEXT_H
#define HD_FORMATS_TEXT_TEXT_H

#include "base/text.h"

/* Both fill an empty buffer, which is empty again on failure. Their errors begin with the path. */
hd_status hd_read_unzipped(const char *path, hd_buffer *bytes, hd_error **err);
hd_status hd_read_text(const char *path, hd_buffer *text, hd_error **err);

/* The steps, for bytes that are at hand. They work in place, free the buffer on failure, and name no path.
 */
/* From a gzip or zlib stream, and back. */
hd_status hd_inflate(hd_buffer *bytes, hd_error **err);
hd_status hd_deflate(hd_buffer *bytes, bool gzip, hd_error **err);
/* From UTF-8, UTF-16 or Windows-1252 with any line ends, to UTF-8 with line feeds, no byte-order mark and no
 * NUL. Binary data is HD_E_FORMAT. */
hd_status hd_decode_text(hd_buffer *bytes, hd_error **err);

/* As UTF-8. */
void hd_append_code_point(hd_buffer *text, uint32_t code);
/* Takes off, in place, the quotes that a spreadsheet puts round a cell. */
char *hd_unquote(char *cell);

#endif
