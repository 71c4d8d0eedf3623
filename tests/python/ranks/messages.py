"""What a communicator exchanges. It runs under Chainer too, on three ranks."""

import chainermn
import numpy as np

comm = chainermn.create_communicator("naive")
rank = comm.rank
assert (comm.size, comm.intra_size, comm.inter_size) == (3, 3, 1)
assert (comm.intra_rank, comm.inter_rank, comm.mpi_comm.rank) == (rank, 0, rank)

own = np.full((2, rank + 1), rank, np.float32)
assert comm.allreduce(np.float32([rank, 1])).tolist() == [3, 3]
assert comm.allreduce_obj(rank + 0.5) == 4.5
assert comm.bcast(own, root=2).tolist() == [[2, 2, 2]] * 2
assert comm.bcast_obj({"from": (1, "é")} if rank == 1 else None, root=1) == {"from": (1, "é")}
assert comm.gather_obj(rank * "x", root=1) == (["", "x", "xx"] if rank == 1 else None)
assert [part.shape for part in comm.allgather(own)] == [(2, 1), (2, 2), (2, 3)]
assert [part.item() for part in comm.alltoall([np.float32([10 * rank + to]) for to in range(3)])] == [
    10 * sender + rank for sender in range(3)
]
if rank == 0:
    comm.send(own + 7, 2, 5)
if rank == 2:
    assert comm.recv(0, 5).tolist() == [[7], [7]]

# Ten examples: parts of one length overlap, and the others are uneven.
data = list(range(10)) if rank == 1 else None
assert list(chainermn.scatter_dataset(data, comm, root=1)) == list(range(3 * rank, 3 * rank + 4))
shuffled = chainermn.scatter_dataset(data, comm, root=1, shuffle=True, seed=3, force_equal_length=False)
order = np.random.RandomState(3).permutation(10).tolist()
assert list(shuffled) == [order[:4], order[4:7], order[7:]][rank]
