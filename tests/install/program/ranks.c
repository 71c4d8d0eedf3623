/* Prints the number of ranks, which under mpirun takes the library's MPI module. */
#include <stdio.h>

#include <hardy/hardy.h>

int main(void) {
    hd_ranks *ranks;
    hd_ranks_info info = {.struct_size = sizeof info};
    if (hd_ranks_join(&ranks, NULL) || hd_ranks_describe(ranks, &info, NULL))
        return 1;
    if (info.rank == 0)
        printf("%u\n", (unsigned)info.ranks);
    return hd_ranks_leave(ranks, NULL);
}
