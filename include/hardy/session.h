/* Running a model, and measuring it. */
#ifndef HARDY_SESSION_H
#define HARDY_SESSION_H

#include "hardy/model.h"

HD_BEGIN_C

/* One thread's way of running a model in test mode. It plans for each input shape that it meets, and follows
 * changes to the model's weights. Sessions share weights; each has its own working memory. */
typedef struct hd_session hd_session;

typedef struct hd_session_options {
    uint32_t struct_size;
    uint32_t output_count;      /* 0: the model's outputs */
    const char *const *outputs; /* names of values, inner ones too; what they do not need is not run */
} hd_session_options;

HD_API hd_status hd_session_create(hd_model *model, const hd_session_options *options, hd_session **out,
                                   hd_error **err);
HD_API void hd_session_release(hd_session *session);
HD_API size_t hd_session_output_count(const hd_session *session);
HD_API const char *hd_session_output_name(const hd_session *session, size_t index);

/* inputs has one tensor for each input of the model, in its order; NULL will do for one that the outputs do not
 * need. outputs receives hd_session_output_count() tensors. Release them before the next run, and a run of a
 * known shape allocates nothing. */
HD_API hd_status hd_session_run(hd_session *session, hd_tensor *const *inputs, hd_tensor **outputs,
                                hd_error **err);

/* The operators of the latest run that the device could not take, so that the CPU ran them; NULL past the last.
 */
HD_API const char *hd_session_cpu_fallback(const hd_session *session, size_t index);

/* A table of layers, or of the kernels that they were turned into. */
typedef struct hd_profile hd_profile;

/* Its pointers are borrowed from the profile. */
typedef struct hd_profile_row {
    uint32_t struct_size;
    hd_dtype dtype;   /* of the first output, as are rank and dims */
    const char *name; /* of the layer */
    const char *operation;
    const char *kernel; /* "" for a layer */
    size_t rank;
    const int64_t *dims;
    int64_t parameters; /* learnable numbers that no earlier layer uses; 0 for a kernel */
    double flops;       /* a multiply-add counts two */
    double seconds;     /* the least over the timed runs; 0 for a layer */
} hd_profile_row;

/* The model's layers as its file has them, for these inputs. Nothing is run. */
HD_API hd_status hd_session_list_layers(hd_session *session, hd_tensor *const *inputs, hd_profile **out,
                                        hd_error **err);
/* Runs the model this many times and times each kernel. */
HD_API hd_status hd_session_profile(hd_session *session, hd_tensor *const *inputs, uint32_t runs,
                                    hd_profile **out, hd_error **err);
HD_API void hd_profile_release(hd_profile *profile);
HD_API size_t hd_profile_row_count(const hd_profile *profile);
HD_API hd_status hd_profile_get_row(const hd_profile *profile, size_t index, hd_profile_row *row,
                                    hd_error **err);
/* Memory for activations and scratch, which a run needs beside the weights. */
HD_API uint64_t hd_profile_working_bytes(const hd_profile *profile);

HD_END_C
#endif
