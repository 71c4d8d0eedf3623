#include "data/loader.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/random.h"
#include "data/dataset.h"
#include "data/prefetch.h"

/* Streams of random draws. Checkpoints rely on these numbers never changing. */
enum { SHUFFLE_STREAM = 0x73687566, AUGMENT_STREAM = 0x6175676d };

typedef struct slot {
    hd_tensor *samples[2], *targets[2]; /* a whole batch, and an epoch's last one over the same storage */
} slot;

struct hd_loader {
    hd_dataset *dataset;
    hd_loader_settings settings;
    int64_t count, steps_per_epoch;
    int64_t *order, ordered_epoch; /* the thread's own */
    slot slots[HD_PREFETCH_SLOTS];
    hd_prefetcher *prefetcher;
};

static void batch_type(const hd_type *one, int64_t count, hd_type *batch) {
    *batch = (hd_type){.dtype = one->dtype, .rank = one->rank + 1, .dims = {count}};
    memcpy(batch->dims + 1, one->dims, (size_t)one->rank * sizeof *one->dims);
}

void hd_dataset_batch_types(const hd_dataset *dataset, int64_t count, hd_type *samples, hd_type *targets) {
    batch_type(&dataset->sample, count, samples);
    batch_type(&dataset->target, count, targets);
}

static uint64_t epoch_key(const hd_loader *loader, uint64_t stream, int64_t epoch) {
    return hd_random_bits(hd_random_bits(loader->settings.seed, stream), (uint64_t)epoch);
}

static hd_shard shard_at(const hd_loader *loader, int64_t step) {
    int64_t batch = loader->settings.batch, before = step % loader->steps_per_epoch * batch;
    return hd_shard_of(loader->settings.ranks, hd_min(batch, loader->count - before));
}

static hd_status fill(void *user, int64_t step, const atomic_bool *stopping, hd_error **err) {
    hd_loader *loader = user;
    slot *into = &loader->slots[step % HD_PREFETCH_SLOTS];
    const hd_dataset *dataset = loader->dataset;
    const struct hd_subset *part = &dataset->parts[loader->settings.part];
    hd_shard shard = shard_at(loader, step);
    int64_t epoch = step / loader->steps_per_epoch,
            first = step % loader->steps_per_epoch * loader->settings.batch + shard.first;
    if (loader->order && loader->ordered_epoch != epoch) {
        hd_random_permutation(epoch_key(loader, SHUFFLE_STREAM, epoch), loader->order, loader->count);
        loader->ordered_epoch = epoch;
    }
    uint64_t augment_key = epoch_key(loader, AUGMENT_STREAM, epoch);
    char *sample = hd_view_data(&into->samples[0]->view), *target = hd_view_data(&into->targets[0]->view);
    size_t sample_bytes = hd_type_bytes(&dataset->sample), target_bytes = hd_type_bytes(&dataset->target);
    for (int64_t at = first; at < first + hd_shard_rows(shard) && !*stopping; at++) {
        int64_t index = loader->order ? loader->order[at] : at;
        index = part->indices ? part->indices[index] : index;
        hd_variation variation = {loader->settings.training ? dataset->augment : 0,
                                  hd_random_bits(augment_key, (uint64_t)index), augment_key};
        HD_TRY(part->source->fetch(part->source, dataset, index, variation, sample,
                                   dataset->samples_are_targets ? NULL : target, err));
        if (dataset->samples_are_targets)
            memcpy(target, sample, sample_bytes);
        sample += sample_bytes;
        target += target_bytes;
    }
    return HD_OK;
}

static hd_status make_buffers(const hd_type *one, int64_t whole, int64_t last, hd_tensor *pair[2],
                              hd_error **err) {
    hd_type type;
    batch_type(one, whole, &type);
    HD_TRY(hd_tensor_empty(&type, &pair[0], err));
    hd_view shorter = pair[0]->view;
    shorter.type.dims[0] = last;
    return hd_tensor_from_view(&shorter, &pair[1], err);
}

static hd_status start(hd_loader *loader, hd_error **err) {
    int64_t batch = hd_shard_rows(shard_at(loader, 0));
    int64_t last = hd_shard_rows(shard_at(loader, loader->steps_per_epoch - 1));
    for (slot *each = loader->slots; each < loader->slots + HD_PREFETCH_SLOTS; each++) {
        HD_TRY(make_buffers(&loader->dataset->sample, batch, last, each->samples, err));
        HD_TRY(make_buffers(&loader->dataset->target, batch, last, each->targets, err));
    }
    if (loader->settings.training && !(loader->order = hd_alloc_array((size_t)loader->count, sizeof(int64_t))))
        return hd_fail_memory(err);
    return hd_prefetcher_create(fill, loader, loader->settings.first_step, &loader->prefetcher, err);
}

hd_status hd_loader_create(hd_dataset *dataset, const hd_loader_settings *settings, hd_loader **out,
                           hd_error **err) {
    *out = NULL;
    int64_t count = hd_dataset_count(dataset, settings->part), step = settings->first_step;
    if (count == 0)
        return hd_fail(err, HD_E_ARGUMENT, "the data has no %s samples", hd_part_name(settings->part));
    if (settings->batch < 1 || step < 0 || step > INT64_MAX / 2)
        return hd_fail(err, HD_E_ARGUMENT, "there is no step %" PRId64 " of batches of %" PRId64, step,
                       settings->batch);
    hd_loader *loader = hd_alloc(sizeof *loader);
    if (!loader)
        return hd_fail_memory(err);
    *loader = (hd_loader){.dataset = hd_dataset_retain(dataset),
                          .settings = *settings,
                          .count = count,
                          .steps_per_epoch = hd_ceil_div(count, settings->batch),
                          .ordered_epoch = -1};
    loader->settings.batch = hd_min(settings->batch, count);
    hd_status status = start(loader, err);
    if (status == HD_OK)
        *out = loader;
    else
        hd_loader_destroy(loader);
    return status;
}

void hd_loader_destroy(hd_loader *loader) {
    if (!loader)
        return;
    hd_prefetcher_destroy(loader->prefetcher);
    for (slot *each = loader->slots; each < loader->slots + HD_PREFETCH_SLOTS; each++) {
        for (int i = 0; i < 2; i++) {
            hd_tensor_release(each->samples[i]);
            hd_tensor_release(each->targets[i]);
        }
    }
    hd_dataset_release(loader->dataset);
    hd_free(loader->order);
    hd_free(loader);
}

int64_t hd_loader_steps_per_epoch(const hd_loader *loader) {
    return loader->steps_per_epoch;
}

hd_status hd_loader_next(hd_loader *loader, hd_batch *batch, hd_error **err) {
    *batch = (hd_batch){0};
    int64_t step;
    HD_TRY(hd_prefetcher_next(loader->prefetcher, &step, err));
    const slot *ready = &loader->slots[step % HD_PREFETCH_SLOTS];
    bool last = (step + 1) % loader->steps_per_epoch == 0;
    *batch = (hd_batch){.samples = ready->samples[last],
                        .targets = ready->targets[last],
                        .count = shard_at(loader, step).whole,
                        .shard = shard_at(loader, step),
                        .step = step,
                        .epoch = step / loader->steps_per_epoch,
                        .ends_epoch = last};
    batch->samples->view.storage->version++;
    batch->targets->view.storage->version++;
    return HD_OK;
}
