/* A record is one part or several, each a mark, a word of flag and length, and bytes padded to four. The writer
 * cuts a record wherever the mark occurs in it, and drops those four bytes. */
#include "formats/mxnet/recordio.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "formats/byte_order.h"

static const uint8_t MARK[] = {0x0a, 0x23, 0xd7, 0xce};
enum { WHOLE = 0, FIRST = 1, MIDDLE = 2, LAST = 3, LENGTH_BITS = 29 };
enum { WORD = 4, HEADER = 24 }; /* a count of labels, the one label if that is 0, and two ids */

bool hd_is_record_file(const char *path) {
    uint8_t start[WORD];
    return hd_file_start(path, start, WORD) == WORD && memcmp(start, MARK, WORD) == 0;
}

hd_status hd_record_file_open(const char *path, hd_record_file *file, hd_error **err) {
    HD_TRY(hd_file_open(path, &file->stream, err));
    struct stat about;
    file->size = fstat(fileno(file->stream), &about) == 0 ? about.st_size : 0;
    return HD_OK;
}

static hd_status read_at(const hd_record_file *file, int64_t offset, void *to, size_t count, hd_error **err) {
    for (size_t done = 0; done < count;) {
        ssize_t got = pread(fileno(file->stream), (char *)to + done, count - done, offset + (int64_t)done);
        if (got == 0)
            return hd_fail(err, HD_E_FORMAT, "the file ends within it; copy or pack the file again");
        if (got < 0 && errno != EINTR)
            return hd_fail(err, HD_E_IO, "cannot read it: %s", strerror(errno));
        done += got > 0 ? (size_t)got : 0;
    }
    return HD_OK;
}

/* Appends the record's first bytes, up to `most`, and gives its whole size. */
static hd_status join_parts(const hd_record_file *file, int64_t offset, size_t most, hd_buffer *bytes,
                            size_t *size, int64_t *next, hd_error **err) {
    *size = 0;
    for (bool is_first = true, is_last = false; !is_last; is_first = false) {
        uint8_t head[2 * WORD];
        HD_TRY(read_at(file, offset, head, sizeof head, err));
        uint32_t word = hd_load_unsigned(head + WORD, WORD, false), flag = word >> LENGTH_BITS;
        int64_t length = word & ((1U << LENGTH_BITS) - 1);
        if (memcmp(head, MARK, WORD) != 0 || flag > LAST || is_first != (flag <= FIRST))
            return hd_fail(err, HD_E_FORMAT, "it is damaged; copy or pack the file again");
        offset += (int64_t)sizeof head;
        if (length > file->size - offset)
            return hd_fail(err, HD_E_FORMAT, "the file ends within it; copy or pack the file again");
        if (!is_first && bytes->size < most)
            hd_buffer_append(bytes, MARK, WORD);
        size_t wanted = bytes->size >= most                   ? 0
                        : most - bytes->size < (size_t)length ? most - bytes->size
                                                              : (size_t)length;
        if (!hd_buffer_reserve(bytes, wanted))
            return hd_fail_memory(err);
        HD_TRY(read_at(file, offset, bytes->data + bytes->size, wanted, err));
        bytes->size += wanted;
        *size += (size_t)length + (is_first ? 0 : WORD);
        offset += hd_round_up(length, WORD);
        is_last = flag == WHOLE || flag == LAST;
    }
    *next = hd_min(offset, file->size);
    return HD_OK;
}

static hd_status read_record(const hd_record_file *file, int64_t offset, bool wants_picture,
                             hd_packed_record *record, hd_error **err) {
    hd_buffer *bytes = &record->picture;
    size_t size, most = wants_picture ? SIZE_MAX : HEADER, listed = 0;
    for (int pass = 0; pass == 0 || bytes->size < HEADER + WORD * listed; pass++) {
        bytes->size = 0;
        HD_TRY(join_parts(file, offset, pass == 0 ? most : HEADER + WORD * listed, bytes, &size, &record->next,
                          err));
        listed = size < HEADER ? 0 : hd_load_unsigned(bytes->data, WORD, false);
        if (size < HEADER || listed > (size - HEADER) / WORD)
            return hd_fail(err, HD_E_FORMAT, "it is not a picture with labels; pack the pictures with im2rec");
    }
    size_t start = HEADER + WORD * listed;
    record->label_count = listed ? listed : 1;
    record->picture_size = size - start;
    record->labels.size = 0;
    hd_buffer_append(&record->labels, bytes->data + (listed ? HEADER : WORD), WORD * record->label_count);
    if (record->labels.failed)
        return hd_fail_memory(err);
    hd_to_host_order(record->labels.data, record->labels.size, WORD, false);
    bytes->size = wants_picture ? record->picture_size : 0;
    memmove(bytes->data, bytes->data + start, bytes->size);
    bytes->data[bytes->size] = '\0';
    return HD_OK;
}

hd_status hd_packed_record_read(const hd_record_file *file, int64_t offset, bool wants_picture,
                                hd_packed_record *record, hd_error **err) {
    hd_status status = read_record(file, offset, wants_picture, record, err);
    return hd_error_within(err, status, "the record at byte %" PRId64, offset);
}

void hd_packed_record_free(hd_packed_record *record) {
    hd_buffer_free(&record->labels);
    hd_buffer_free(&record->picture);
}
