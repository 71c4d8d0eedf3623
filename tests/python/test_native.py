"""The extension: shared memory, histories, errors and threads."""

import gc
import pickle
import random
import sys
import threading
import weakref

import numpy as np
import pytest

import hardy
from hardy import Parameter, Variable
from hardy._core import InvalidType, apply, apply_into, apply_many, compute, statistic, update


def normal(*shape, seed=0):
    return np.random.RandomState(seed).normal(size=shape).astype(np.float32)


def total(x):
    return apply("ReduceSum", x, keepdims=0)


def test_memory_is_shared_both_ways():
    array = normal(4, 6)
    x = Variable(array)
    assert x.data is array
    view = apply("Transpose", x)
    view.data[1, 2] = 7
    assert array[2, 1] == 7
    assert view.data is view.data


@pytest.mark.parametrize(
    "array",
    [
        normal(4, 6)[::-1, ::2],
        np.broadcast_to(normal(3), (2, 3)),
        normal(2, 3).astype(">f4"),
        np.frombuffer(bytes(25), np.float32, offset=1),
        np.zeros(3, "i1,f4")["f1"],
        np.zeros((0, 3), np.float32),
        np.arange(3, dtype=np.longlong),
        np.float16(2),
    ],
)
def test_any_layout_is_read(array):
    np.testing.assert_array_equal((Variable(array) * 2).data, array * 2)
    np.testing.assert_array_equal(compute("Add", array, array), array * 2)


def test_read_only_memory_stays_so():
    array = np.frombuffer(bytes(16), np.float32)
    assert not apply("Reshape", array, (2, 2)).data.flags.writeable
    with pytest.raises(ValueError, match="reading only"):
        apply_into("Neg", (array,), array)


def test_arrays_are_let_go():
    array = normal(3)
    alive = weakref.ref(array)
    y = apply("Exp", Variable(array) * array)
    del array
    assert alive() is not None
    del y
    assert alive() is None


def test_writes_reach_a_weight_whose_packed_copy_is_kept():
    w, x = Parameter(normal(96, 96)), normal(8, 96, seed=1)
    for step in range(4):
        for _ in range(3):
            np.testing.assert_allclose(apply("MatMul", x, w).data, x @ compute("Copy", w), atol=1e-3)
        w.data[...] = normal(96, 96, seed=step + 2)
    held = w.data[:10]
    for _ in range(4):
        held += 1
        np.testing.assert_allclose(apply("MatMul", x, w).data, x @ compute("Copy", w), atol=1e-3)


def test_a_parameter_stays_on_an_array_that_the_script_holds():
    array = normal(3)
    p = Parameter(array)
    total(p * p).backward()
    want = array - 0.5 * p.grad
    update("SgdUpdate", p, (np.zeros(3, np.float32),), (0.5, 1, 1))
    np.testing.assert_allclose(array, want)


def test_constants_take_the_type_of_the_variable():
    x = Variable(np.array([1, 2], np.float32))
    for y, want in [
        (np.array([1.0, 2.0]) * x, [1, 4]),
        (np.float64(3) - x, [2, 1]),
        (0 + x, [1, 2]),
        (2**x, [2, 4]),
        (x**2, [1, 4]),
        (1 / x, [1, 0.5]),
        (abs(-x) * True, [1, 2]),
    ]:
        assert isinstance(y, Variable) and y.dtype == np.float32
        np.testing.assert_allclose(y.data, want, rtol=1e-6)


def test_backward_reads_weights_as_they_are_now():
    w, x = Parameter(np.array([2.0], np.float32)), Variable(np.array([3.0], np.float32))
    y = w * x
    apply_into("Add", (w,), w, 1)
    y.backward()
    assert x.grad == 3


def test_a_result_that_is_given_new_data_passes_gradients_through():
    x = Variable(normal(3))
    h = x * 2
    h.data = np.sign(h.data)
    total(h * h).backward()
    np.testing.assert_array_equal(x.grad, 4 * np.sign(x.data))


def test_gradients_add_up_and_are_live():
    x = Variable(normal(3))
    for _ in range(2):
        total(x).backward()
    x.grad *= 2
    total(x).backward()
    np.testing.assert_array_equal(x.grad, [5, 5, 5])
    with pytest.raises(ValueError, match="gradient"):
        x.grad = np.zeros(2, np.float32)
    with pytest.raises(TypeError, match="gradient"):
        x.grad = np.zeros(3)


def test_grad_keeps_inner_gradients_only_when_asked():
    x = Variable(np.array([2.0]))
    h = x * x
    assert hardy.grad([h * h], [x])[0].data == 32 and h.grad is None
    assert hardy.grad([h * h], [x], retain_grad=True)[0].data == 32 and h.grad == 8 and x.grad is None


def test_modes():
    x = Variable(normal(100))
    with hardy.no_backprop_mode():
        assert (x * 2).creator is None
        with hardy.force_backprop_mode():
            assert (x * 2).creator.label == "Mul"
        seen = []
        thread = threading.Thread(target=lambda: seen.append((x * 2).creator))
        thread.start()
        thread.join()
        assert seen[0] is not None
    with hardy.using_config("train", False, hardy.global_config):
        assert apply("Dropout", x, 0.5).data.all()
    masks = []
    for _ in range(2):
        hardy._native.seed(1)
        masks.append(apply("Dropout", x, 0.5).data == 0)
    assert masks[0].any() and (masks[0] == masks[1]).all()


def test_debug_mode_finds_nan():
    x = Variable(np.array([-1.0]))
    assert np.isnan((x**0.5).data)
    with hardy.using_config("debug", True), pytest.raises(RuntimeError, match=r"NaN is detected.*Pow"):
        (x * 2) ** 0.5


def test_volatile():
    x, w = Variable(normal(3), "on"), Parameter(normal(3))
    y = x * w + normal(3)
    assert y.creator is None and y.volatile is hardy.ON and y.volatile == "on"
    with pytest.raises(ValueError, match="volatile"):
        y + Variable(normal(3))


def test_statistics_are_updated_in_place():
    mean, ones, x = np.zeros(2, np.float32), np.ones(2, np.float32), normal(5, 2)
    apply("BatchNormalization", x, ones, ones, statistic(mean), statistic(ones.copy()), momentum=0)
    np.testing.assert_allclose(mean, x.mean(0), atol=1e-6)


def test_errors_name_the_operator_and_the_shapes():
    with pytest.raises(InvalidType, match=r"Add.*float32 \(2, 3\), float32 \(4,\)") as caught:
        Variable(normal(2, 3)) + Variable(normal(4))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(InvalidType, match="float64"):
        Variable(normal(2)) + Variable(np.zeros(2))
    with pytest.raises(TypeError, match="complex"):
        apply("Neg", Variable(np.zeros(2, complex)))
    with pytest.raises(ValueError, match="no data"):
        apply("Neg", Variable())
    with pytest.raises(AttributeError, match=r"Hardy lacks chainer\.Varable; the nearest is Variable"):
        hardy.Varable  # noqa: B018
    with pytest.raises(ImportError, match=r"Hardy lacks chainer\.static_graph"):
        from hardy import static_graph  # noqa: F401


def test_no_call_crashes():
    rng = random.Random(0)
    values = [None, 0, -1, 3, 2**70, 1.5, True, "x", (), (1, -1), [2**62, 2**62], ("a",), object(), np.int32]
    values += [normal(2, 3), normal(0), np.zeros((1,) * 20), np.array([5, -9]), np.array(["a"]), Variable()]
    values += [
        Variable(normal(2, 3)),
        Variable(normal(1, 2, 3, 3)),
        Variable(np.arange(2)),
        Parameter(normal(3)),
    ]
    operators = "Add Conv Gather Reshape Slice Split Concat MaxPool Cast Transpose Expand Tile LSTM Nothing"
    names = ["axis", "perm", "to", "kernel_shape", "pads", "strides"]
    refused = 0
    for _ in range(4000):
        op, inputs = rng.choice(operators.split()), rng.choices(values, k=rng.randrange(4))
        attributes = {name: rng.choice(values) for name in rng.sample(names, rng.choice([0, 0, 1, 2]))}
        try:
            if rng.random() < 0.2:
                apply_into(op, (rng.choice(values),), *inputs, **attributes)
            else:
                total(apply_many(op, rng.choice([1, 1, 1, 2, 0, -1]), *inputs, **attributes)[0]).backward()
        except (InvalidType, ValueError, TypeError, NotImplementedError, OverflowError, MemoryError):
            refused += 1
    assert 0 < refused < 4000


def test_threads_share_parameters():
    w, x = Parameter(np.ones((256, 256), np.float32)), np.ones((4, 256), np.float32)

    def work():
        for _ in range(25):
            total(apply("MatMul", x, w)).backward()
            w.data = w.data.copy()
            assert w.grad.min() >= 4

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (w.grad == 400).all()


def test_other_threads_run_during_a_long_call():
    x, ran, go = normal(400, 400), [], threading.Event()
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    thread.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that this thread gives way only where it releases the GIL
    try:
        go.set()
        assert any(compute("MatMul", x, x) is not None and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


class Square(hardy.Function):
    def forward_cpu(self, inputs):
        return (inputs[0] ** 2,)

    def backward_cpu(self, inputs, gradients):
        return (2 * inputs[0] * gradients[0],)


class Exp(hardy.FunctionNode):
    def forward(self, inputs):
        self.retain_outputs((0,))
        return (np.exp(inputs[0]),)

    def backward(self, indexes, gradients):
        return (self.get_retained_outputs()[0] * gradients[0],)


def test_a_function_node_has_second_derivatives_and_is_freed():
    x, node = Variable(normal(3)), Exp()
    (y,) = node.apply((x,))
    assert y.creator is node
    (first,) = hardy.grad([y * y], [x], enable_double_backprop=True)
    (second,) = hardy.grad([first], [x])
    np.testing.assert_allclose(second.data, 4 * np.exp(2 * x.data), rtol=1e-5)
    assert x.grad is None
    alive = weakref.ref(node)
    gc.disable()
    del node, y, first
    gc.enable()
    assert alive() is None


def test_a_function_refuses_a_second_derivative():
    x = Variable(normal(3))
    (first,) = hardy.grad([Square()(x)], [x], enable_double_backprop=True)
    np.testing.assert_allclose(first.data, 2 * x.data)
    with pytest.raises(RuntimeError, match="Square cannot be differentiated twice"):
        hardy.grad([first], [x])


@pytest.mark.parametrize(
    "backward, error",
    [
        (lambda *_: 1 / 0, ZeroDivisionError),
        (lambda *_: normal(3), ValueError),
        (lambda *_: (normal(2),), InvalidType),
        (lambda *_: ("text",), TypeError),
    ],
)
def test_a_failing_backward_raises_and_leaves_the_tape_usable(backward, error):
    x = Variable(normal(3))
    with pytest.raises(error):
        total(type("Broken", (Square,), {"backward": backward})()(x)).backward()
    total(x).backward()
    assert (x.grad == 1).all()


def test_a_deep_history_of_functions_is_walked_and_freed():
    x = h = Variable(np.ones(1))
    for _ in range(3000):
        h = Square()(h) * 0.5 + 0.5
    h.backward()
    assert x.grad == 1 and h.rank == 9000


def test_graph_text():
    w = Parameter(normal(3), name='w"\n')
    text = hardy.computational_graph.build_computational_graph([total(Square()(w) + w)]).dump()
    assert text.count("->") == 7
    assert 'label="w\\" : (3), float32"' in text and 'label="Square"' in text
