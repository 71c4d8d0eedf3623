/* What the library needs of MPI. The module in mpi/ provides it, so that nothing else links MPI. Nothing here
 * blocks but opening and closing, and one thread calls at a time. */
#ifndef HD_COMM_TRANSPORT_H
#define HD_COMM_TRANSPORT_H

#include "hardy/tensor.h"

#define HD_TRANSPORT_SYMBOL "hd_transport_1"

/* Work on one channel is matched in order, whatever happens on the others. */
typedef enum hd_channel { HD_CHANNEL_MAIN, HD_CHANNEL_BACKGROUND, HD_CHANNEL_NOTICES, HD_CHANNELS } hd_channel;

typedef enum hd_transfer_kind {
    HD_TRANSFER_SUM,
    HD_TRANSFER_MAX,
    HD_TRANSFER_BROADCAST,
    HD_TRANSFER_SEND,
    HD_TRANSFER_RECEIVE
} hd_transfer_kind;

enum { HD_ANY_RANK = -1 };

typedef struct hd_transfer {
    hd_transfer_kind kind;
    hd_channel channel;
    hd_dtype dtype; /* uint8, int64, float32 or float64 */
    void *data;
    size_t count;
    int peer, tag; /* the peer of a broadcast is its root */

    /* Once it has started. */
    bool done;
    int64_t number; /* of a collective, among those of its channel, from 1 */
    union {
        void *pointer;
        int64_t integer;
    } request;
} hd_transfer;

/* Each function gives NULL, or what went wrong. */
typedef struct hd_transport {
    const char *(*open)(int *rank, int *ranks);
    const char *(*start)(hd_transfer *transfer);
    /* Lets all transfers advance, and sets `done` if this one is. */
    const char *(*test)(hd_transfer *transfer);
    const char *(*close)(void);
} hd_transport;

#endif
