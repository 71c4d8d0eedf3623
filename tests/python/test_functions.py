"""Functions at the edges that the programs do not reach."""

import math

import numpy as np
import pytest

import hardy
from hardy import Variable
from hardy import functions as F

X = np.array([-1, 0, 1, 2], np.float32)


def test_an_input_that_forget_hands_on_gets_its_gradient():
    x = Variable(X)
    same, doubled = F.forget(lambda a: (F.dropout(a, train=False), a * 2), x)
    F.sum(same + doubled).backward()
    assert x.grad.tolist() == [3] * 4


def test_backward_adds_the_gradient_that_a_leaf_is_given():
    x = Variable(X)
    hardy.backward([x * 3, x], [Variable(X), Variable(X + 1)])
    np.testing.assert_array_equal(x.grad, 4 * X + 1)


def test_forget_refuses_a_second_derivative():
    x = Variable(X)
    with pytest.raises(RuntimeError, match="twice"):
        hardy.grad([F.sum(F.forget(F.square, x))], [x], enable_double_backprop=True)


def test_a_mean_loss_in_float16_may_have_many_terms():
    x, t = np.zeros((100_000, 2), np.float16), np.zeros((100_000, 2), np.int32)
    for loss in F.softmax_cross_entropy(x, t[:, 0], normalize=False), F.sigmoid_cross_entropy(x, t):
        assert loss.dtype == np.float16 and loss.item() == pytest.approx(math.log(2), 1e-3)


@pytest.mark.parametrize("dtype, rtol", [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_erfc_keeps_its_digits_in_the_tail(dtype, rtol):
    x = Variable(np.array([-3, 0, 1.5, 2, 2.0625, 4, 6, 9, np.inf], dtype))
    y = F.erfc(x)
    F.sum(y).backward()
    np.testing.assert_allclose(y.data, [math.erfc(each) for each in x.data], rtol)
    np.testing.assert_allclose(x.grad, -2 / math.sqrt(math.pi) * np.exp(-(x.data**2)), rtol)


def test_rare_arguments_mean_what_they_do_in_chainer():
    x = np.zeros((1, 2), np.float32)
    loss = F.softmax_cross_entropy(x, np.array([1], np.int32), ignore_label=None)
    assert loss.item() == pytest.approx(math.log(2))
    assert F.squeeze(x, ()).shape == (1, 2)
    with pytest.raises(ValueError, match="pad_value"):
        F.average_pooling_nd(x[None], 2, pad=1, pad_value=1)
