/* Batches of a data set, prepared ahead on a thread of their own. The batch of a step is a pure function of the
 * settings and the step, so a resumed run sees what an unbroken one would. */
#ifndef HD_DATA_LOADER_H
#define HD_DATA_LOADER_H

#include "comm/ranks.h"
#include "hardy/data.h"
#include "tensor/tensor.h"

typedef struct hd_loader hd_loader;

typedef struct hd_loader_settings {
    hd_part part; /* must not be empty */
    int64_t batch;
    bool training; /* shuffles each epoch, and augments if the data set was opened so */
    uint64_t seed;
    int64_t first_step;    /* counted from 0 through all epochs */
    const hd_ranks *ranks; /* if not NULL, it fetches only this rank's shard of each batch */
} hd_loader_settings;

/* Contiguous host tensors, borrowed until the next call on the loader. Their versions are raised for each
 * batch.
 */
typedef struct hd_batch {
    hd_tensor *samples, *targets;
    int64_t count;  /* of the whole batch; the last of an epoch may be short */
    hd_shard shard; /* the part of it that the tensors hold */
    int64_t step, epoch;
    bool ends_epoch;
} hd_batch;

/* Retains the data set. */
hd_status hd_loader_create(hd_dataset *dataset, const hd_loader_settings *settings, hd_loader **out,
                           hd_error **err);
void hd_loader_destroy(hd_loader *loader);
int64_t hd_loader_steps_per_epoch(const hd_loader *loader);
/* Epoch follows epoch without end, so one loader serves repeated passes. After a failure, only destroy it. */
hd_status hd_loader_next(hd_loader *loader, hd_batch *batch, hd_error **err);

/* The types of a batch of this many samples. */
void hd_dataset_batch_types(const hd_dataset *dataset, int64_t count, hd_type *samples, hd_type *targets);

#endif
