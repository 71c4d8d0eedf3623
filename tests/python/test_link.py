"""Links, their copies and pickles, and the ways in which a script reaches the package."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import hardy
from hardy import functions as F
from hardy import links as L

X = np.random.RandomState(0).normal(size=(5, 3)).astype(np.float32)


class Net(hardy.Chain):
    def __init__(self):
        super().__init__(norm=L.BatchNormalization(4))
        with self.init_scope():
            self.stack = hardy.Sequential(L.Linear(4), F.relu, L.Linear(4))
            self.gain = hardy.Parameter(2, (4,))
        self.unregistered = hardy.Parameter(1, (1,))

    def forward(self, x):
        return self.norm(self.stack(x)) * self.gain


def used():
    net = Net()
    net.cleargrads()
    F.sum(net(X) ** 3).backward()
    return net


def test_paths():
    net = Net()
    paths = ["/gain", "/norm/beta", "/norm/gamma", "/stack/0/W", "/stack/0/b", "/stack/1/W", "/stack/1/b"]
    assert [path for path, _ in net.namedparams()] == paths
    assert [path for path, _ in net.namedlinks()] == ["/", "/norm", "/stack", "/stack/0", "/stack/1"]
    assert len(list(net.params(include_uninit=False))) == 5
    assert np.isnan(net.gain.grad).all() and net.gain.name == "gain"
    del net.norm
    assert len(list(net.params())) == 5


@pytest.mark.parametrize("clone", [lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy])
def test_a_clone_is_equal_and_apart(clone):
    net = used()
    twin = clone(net)
    np.testing.assert_array_equal(twin.gain.grad, net.gain.grad)
    np.testing.assert_array_equal(twin(X).data, net(X).data)
    twin.stack[0].W.data[...] = 0
    assert net.stack[0].W.data.any() and twin.stack[0] is next(twin.stack.children())
    assert clone(Net())(X).shape == (5, 4)


def test_a_shared_copy_follows_the_optimiser_but_has_its_own_gradients():
    net = used()
    twin = net.copy()
    assert twin.gain.grad is None
    before = twin(X).data
    hardy.optimizers.SGD(0.01).setup(net).update()
    np.testing.assert_allclose(twin(X).data, net(X).data, rtol=1e-6)
    assert not np.allclose(twin(X).data, before)
    F.sum(twin(X) ** 2).backward()
    want = net.gain.grad + twin.gain.grad
    net.addgrads(twin)
    np.testing.assert_allclose(net.gain.grad, want)


def test_copyparams_gives_shapes_and_statistics():
    net, other = used(), Net()
    other.copyparams(net)
    with hardy.using_config("train", False):
        np.testing.assert_array_equal(other(X).data, net(X).data)
    assert not np.array_equal(net.copy("init").stack[0].W.data, net.stack[0].W.data)


def test_lists_renumber_their_links():
    first, second = L.Linear(3, 3), L.Linear(3, 2)
    for chain in hardy.ChainList(first), hardy.Sequential(F.tanh, first):
        chain.insert(0, second)
        assert (second.name, first.name, chain.count_params()) == ("0", "1", 20)
        chain.remove(second)
        assert [path for path, _ in chain.namedparams()] == ["/0/W", "/0/b"]
    assert chain.repeat(2).flatten().count_by_layer_type("tanh") == 2


def test_a_wrong_shape_names_the_function():
    with pytest.raises(hardy.utils.type_check.InvalidType, match=r"linear.*\(5, 3\).*\(2, 4\)"):
        L.Linear(4, 2)(X)


def run_script(tmp_path, text):
    (tmp_path / "helper.py").write_text("import chainer.links as L")
    (tmp_path / "script.py").write_text(text)
    command = [sys.executable, "-m", "hardy", tmp_path / "script.py", "--flag"]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_script_runs_with_no_edit(tmp_path):
    run = run_script(
        tmp_path,
        """
import sys, pickle, numpy as np
import chainer, cupy, hardy, helper
import chainer.links.connection.convolution_2d as convolution
from chainer import cuda
from chainer.backends import cuda as later
from chainer.functions.activation import sigmoid
from chainer.functions.connection.linear import linear
from chainer.links.caffe import CaffeFunction
from chainer.optimizers.momentum_sgd import MomentumSGD

assert __name__ == "__main__" and sys.argv[1:] == ["--flag"] and helper.L is hardy.links and cuda is later
assert sigmoid.sigmoid is chainer.functions.sigmoid and convolution.Convolution2D is helper.L.Convolution2D

class Own(chainer.Chain):
    pass

cuda.get_device(0).use()
model = pickle.loads(pickle.dumps(Own(l=helper.L.Linear(2, 1)).to_gpu()))
assert model.l(model.xp.ones((1, 2), np.float).astype("f")).data.get().shape == (1, 1)
try:
    import chainer.distributions
except ImportError as error:
    print(error)
sys.exit(3)
""",
    )
    assert (run.returncode, run.stdout) == (3, "Hardy lacks the module chainer.distributions\n"), run.stderr
    assert run.stderr.count("run on the CPU") == 1


@pytest.mark.parametrize(
    "text, is_old", [('print "x"', True), ("xrange(2)", True), ("1 +", False), ("1 / 0", False)]
)
def test_python_2_gets_a_pointer(tmp_path, text, is_old):
    run = run_script(tmp_path, text)
    assert run.returncode == 1 and "script.py" in run.stderr and "runpy" not in run.stderr
    assert ("looks like Python 2" in run.stderr) == is_old


def test_a_shared_copy_follows_the_arrays_that_come_later():
    link = L.Linear(None, 2)
    twin, moved = link.copy(), link.copy()
    twin(X)
    assert link.W.data is twin.W.data
    link.W.array = link.W.array + 1
    assert link.W.data is twin.W.data
    apart = pickle.loads(pickle.dumps(twin))
    moved.to_gpu()
    apart.W.data = np.zeros((2, 3), np.float32)
    twin.W.data = np.ones((2, 3), np.float32)
    assert (link.W.data == 1).all() and not (moved.W.data == 1).any() and not apart.W.data.any()


def test_a_fresh_copy_starts_from_the_given_bias():
    link = L.Linear(2, 2, initial_bias=np.array([1, 2], np.float32))
    link.b.data += 1
    assert link.copy("init").b.data.tolist() == [1, 2]


def test_a_link_that_comes_twice_in_a_sequential_has_two_numbers():
    first, second, twice = (L.Linear(1, size) for size in (1, 2, 3))
    model = hardy.Sequential(first, second, twice, F.relu, twice)
    for each in model, model.copy():
        assert [link.out_size for link in each.children()] == [1, 3, 3, 2]


@pytest.mark.parametrize("mode", ["share", "copy"])
def test_a_copy_that_has_no_shape_yet_stays_on_the_gpu(mode):
    twin = L.Linear(None, 2).to_gpu().copy(mode)
    twin(hardy.cuda.to_gpu(X))
    assert isinstance(twin.W.data, hardy.cuda.ndarray)
