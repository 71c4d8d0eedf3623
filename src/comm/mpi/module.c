/* The only file that knows MPI. It needs no more than its own header, so a cluster can build it for its MPI. */
#include <limits.h>
#include <mpi.h>

#include "comm/transport.h"

_Static_assert(sizeof(MPI_Request) <= sizeof(int64_t), "a transfer has room for its request");

static MPI_Comm channels[HD_CHANNELS];
static int was_open; /* then whoever opened MPI closes it */

static const char *explain(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    if (code == MPI_SUCCESS)
        return NULL;
    return MPI_Error_string(code, text, &length) == MPI_SUCCESS ? text : "an unknown error";
}

static const char *open_world(int *rank, int *ranks) {
    int level = MPI_THREAD_SINGLE, code = MPI_Initialized(&was_open);
    if (code == MPI_SUCCESS)
        code = was_open ? MPI_Query_thread(&level) : MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
    if (code == MPI_SUCCESS && level < MPI_THREAD_SERIALIZED)
        return "it does not allow calls from a second thread";
    for (int i = 0; i < HD_CHANNELS && code == MPI_SUCCESS; i++) {
        code = MPI_Comm_dup(MPI_COMM_WORLD, &channels[i]);
        if (code == MPI_SUCCESS)
            code = MPI_Comm_set_errhandler(channels[i], MPI_ERRORS_RETURN);
    }
    if (code == MPI_SUCCESS)
        code = MPI_Comm_rank(MPI_COMM_WORLD, rank);
    return explain(code == MPI_SUCCESS ? MPI_Comm_size(MPI_COMM_WORLD, ranks) : code);
}

static MPI_Datatype type_of(hd_dtype dtype) {
    return dtype == HD_FLOAT32   ? MPI_FLOAT
           : dtype == HD_FLOAT64 ? MPI_DOUBLE
           : dtype == HD_INT64   ? MPI_INT64_T
                                 : MPI_BYTE;
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): `test` ends these requests */
static const char *start(hd_transfer *t) {
    if (t->count > INT_MAX)
        return "a message has more than 2^31 elements";
    MPI_Request *request = (MPI_Request *)&t->request;
    MPI_Datatype type = type_of(t->dtype);
    MPI_Comm channel = channels[t->channel];
    int count = (int)t->count, peer = t->peer == HD_ANY_RANK ? MPI_ANY_SOURCE : t->peer;
    switch (t->kind) {
    case HD_TRANSFER_BROADCAST:
        return explain(MPI_Ibcast(t->data, count, type, peer, channel, request));
    case HD_TRANSFER_SEND:
        return explain(MPI_Isend(t->data, count, type, peer, t->tag, channel, request));
    case HD_TRANSFER_RECEIVE:
        return explain(MPI_Irecv(t->data, count, type, peer, t->tag, channel, request));
    default:
        return explain(MPI_Iallreduce(MPI_IN_PLACE, t->data, count, type,
                                      t->kind == HD_TRANSFER_SUM ? MPI_SUM : MPI_MAX, channel, request));
    }
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static const char *test(hd_transfer *t) {
    int done = 0, code = MPI_Test((MPI_Request *)&t->request, &done, MPI_STATUS_IGNORE);
    t->done = done != 0;
    return explain(code);
}

static const char *close_world(void) {
    int closed = 0;
    MPI_Finalized(&closed);
    return was_open || closed ? NULL : explain(MPI_Finalize());
}

HD_API extern const hd_transport hd_transport_1;
const hd_transport hd_transport_1 = {open_world, start, test, close_world};
