"""ChainerMN's usual script. It runs under Chainer too. Usage: train.py OUT.npz"""

import sys

import chainer
import chainer.functions as F
import chainer.links as L
import chainermn
import numpy as np
from chainer import training
from chainer.training import extensions

BATCH, COUNT = 12, 48


class Scaled(chainer.dataset.DatasetMixin):
    """Only rank 0 makes one, so the others get its class and its attributes."""

    def __init__(self, base, factor):
        self.base, self.factor = base, factor

    def __len__(self):
        return len(self.base)

    def get_example(self, i):
        x, label = self.base[i]
        return x * self.factor, label


class Net(chainer.Chain):
    def __init__(self, comm):
        super().__init__()
        with self.init_scope():
            self.conv = L.Convolution2D(1, 4, 3, nobias=True)
            self.norm = chainermn.links.MultiNodeBatchNormalization(4, comm)
            self.wide = L.Linear(None, 4200)  # a gradient that is summed where it lies
            self.head = L.Linear(None, 3)
            self.unused = L.Linear(2, 2)

    def forward(self, x):
        return self.head(F.tanh(self.wide(F.tanh(self.norm(self.conv(x))))))


def examples(comm):
    """In an order that gives the ranks, together, the batches that one process would see."""
    draws = np.random.RandomState(0)
    x, labels = draws.normal(1, 1, (COUNT, 1, 6, 6)).astype(np.float32), np.arange(COUNT, dtype=np.int32) % 3
    order = np.arange(COUNT).reshape(-1, comm.size, BATCH // comm.size).transpose(1, 0, 2).ravel()
    return Scaled(chainer.datasets.TupleDataset(x[order], labels[order]), np.float32(2))


def main():
    comm = chainermn.create_communicator("naive")
    np.random.seed(0)
    model = L.Classifier(Net(comm))
    np.random.seed(comm.rank)  # the layers that wait for their input's size begin unlike
    optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.MomentumSGD(0.1), comm)
    optimizer.setup(model)
    optimizer.add_hook(chainer.optimizer_hooks.WeightDecay(0.01))
    optimizer.lr = 0.002

    whole = examples(comm) if comm.rank == 0 else None
    train = chainermn.scatter_dataset(whole, comm)
    test = chainermn.scatter_dataset(whole, comm, shuffle=True, seed=1)
    batches = chainer.iterators.SerialIterator(train, BATCH // comm.size, shuffle=False)
    trainer = training.Trainer(training.StandardUpdater(batches, optimizer), (5, "epoch"), out="result")
    evaluator = extensions.Evaluator(chainer.iterators.SerialIterator(test, 4, False, False), model)
    trainer.extend(chainermn.create_multi_node_evaluator(evaluator, comm))
    trainer.extend(chainermn.extensions.AllreducePersistent(model, comm))
    log = extensions.LogReport()
    if comm.rank == 0:
        trainer.extend(log)
    trainer.run()

    if comm.rank == 0:
        results = {name: param.array for name, param in model.namedparams()}
        results.update(mean=model.predictor.norm.avg_mean, variance=model.predictor.norm.avg_var)
        losses = [entry["validation/main/loss"] for entry in log.log]
        np.savez(sys.argv[1], losses=losses, steps=optimizer.t, **results)


main()
