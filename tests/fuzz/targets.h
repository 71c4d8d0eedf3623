/* One target for each reader. It takes any bytes as far as a user would, and aborts where the library breaks a
 * promise. The fuzzer and the replay of the corpus share them; docs/fuzzing.md is the guide. */
#ifndef HD_TESTS_FUZZ_TARGETS_H
#define HD_TESTS_FUZZ_TARGETS_H

#include "doctor/log/reading.h"
#include "formats/protobuf/protobuf.h"
#include "hardy/hardy.h"
#include "support/testing.h"

/* An input may stand for several files, with this between them. Those that it lacks are empty. */
#define PART_SEPARATOR "\n--next--\n"
enum { MOST_PARTS = 4 };
typedef hd_pb_bytes part;

/* It works in a scratch folder, and gives the status of the reading and of the first use of what was read. */
typedef hd_status target_function(hd_context *context, const part parts[], hd_error **err);

typedef struct target {
    const char *name;
    target_function *run;
    const hd_pb_message *message; /* that an input is the binary form of, or NULL */
} target;

/* They end at one with no name. */
extern const target targets[];

/* Enters the scratch folder, and lowers the limits so that no input takes long. */
void prepare_targets(void);
hd_status run_target(const target *chosen, const void *bytes, size_t size, hd_error **err);

target_function fuzz_protobuf, fuzz_prototext, fuzz_selector, fuzz_gexf, fuzz_log, fuzz_metaimage, fuzz_yaml,
    fuzz_coco, fuzz_voc;
target_function fuzz_onnx, fuzz_caffe, fuzz_caffemodel, fuzz_symbol, fuzz_params, fuzz_cortex, fuzz_layers;
target_function fuzz_npy, fuzz_idx, fuzz_csv, fuzz_recordio, fuzz_lmdb, fuzz_checkpoint, fuzz_solverstate;

/* For the targets. */

/* These write a file, and give its name. */
const char *put(const char *name, part bytes);
const char *put_text(const char *name, const char *text);
/* With a NUL after it; for free. */
char *text_of(part bytes);
_Noreturn void broken(const char *promise);

/* One serves all inputs, since preparing it would take most of the time. */
extern hd_log_reader log_reader;

#endif
