"""Chainer's functions, each a composition of Hardy's operators."""

from __future__ import annotations

import importlib
from typing import Any

from hardy._core import cast, missing
from hardy.functions import _objects
from hardy.functions._activation import (
    clipped_relu,
    crelu,
    elu,
    hard_sigmoid,
    leaky_relu,
    log_softmax,
    maxout,
    prelu,
    relu,
    relu6,
    selu,
    sigmoid,
    softmax,
    softplus,
    swish,
    tanh,
)
from hardy.functions._array import (
    broadcast,
    broadcast_to,
    concat,
    copy,
    depth2space,
    diagonal,
    dstack,
    expand_dims,
    flatten,
    flip,
    fliplr,
    flipud,
    hstack,
    moveaxis,
    pad,
    pad_sequence,
    repeat,
    reshape,
    resize_images,
    rollaxis,
    separate,
    space2depth,
    spatial_transformer_grid,
    spatial_transformer_sampler,
    split_axis,
    squeeze,
    stack,
    swapaxes,
    tile,
    transpose,
    transpose_sequence,
    vstack,
)
from hardy.functions._cell import lstm, slstm, tree_lstm
from hardy.functions._connection import (
    bilinear,
    convolution_1d,
    convolution_2d,
    convolution_3d,
    convolution_nd,
    deconvolution_1d,
    deconvolution_2d,
    deconvolution_3d,
    deconvolution_nd,
    depthwise_convolution_2d,
    dilated_convolution_2d,
    embed_id,
    im2col,
    linear,
)
from hardy.functions._crf import argmax_crf1d, crf1d
from hardy.functions._elementwise import (
    absolute,
    add,
    arccos,
    arcsin,
    arctan,
    arctan2,
    arctanh,
    bias,
    ceil,
    clip,
    cos,
    cosh,
    erf,
    erfc,
    exp,
    expm1,
    fix,
    floor,
    fmod,
    identity,
    linear_interpolate,
    log,
    log1p,
    log2,
    log10,
    maximum,
    minimum,
    ndtr,
    rsqrt,
    scale,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    tan,
)
from hardy.functions._evaluation import (
    accuracy,
    binary_accuracy,
    classification_summary,
    f1_score,
    precision,
    r2_score,
    recall,
)
from hardy.functions._forget import forget
from hardy.functions._indexing import get_item, permutate, scatter_add, select_item, where
from hardy.functions._loss import (
    absolute_error,
    bernoulli_nll,
    black_out,
    connectionist_temporal_classification,
    contrastive,
    cross_covariance,
    decov,
    gaussian_kl_divergence,
    gaussian_nll,
    hinge,
    huber_loss,
    mean_absolute_error,
    mean_squared_error,
    negative_sampling,
    sigmoid_cross_entropy,
    softmax_cross_entropy,
    squared_difference,
    squared_error,
    triplet,
)
from hardy.functions._matrix import batch_det, batch_inv, batch_matmul, det, einsum, inv, matmul, tensordot
from hardy.functions._n_step import (
    n_step_bigru,
    n_step_bilstm,
    n_step_birnn,
    n_step_gru,
    n_step_lstm,
    n_step_rnn,
)
from hardy.functions._noise import dropout, gaussian, gumbel_softmax, rrelu, zoneout
from hardy.functions._normalization import (
    batch_normalization,
    fixed_batch_normalization,
    group_normalization,
    layer_normalization,
    local_response_normalization,
    normalize,
)
from hardy.functions._objects import MaxPooling2D
from hardy.functions._pooling import (
    average_pooling_1d,
    average_pooling_2d,
    average_pooling_3d,
    average_pooling_nd,
    max_pooling_1d,
    max_pooling_2d,
    max_pooling_3d,
    max_pooling_nd,
    roi_pooling_2d,
    spatial_pyramid_pooling_2d,
    unpooling_1d,
    unpooling_2d,
    unpooling_3d,
    unpooling_nd,
    upsampling_2d,
)
from hardy.functions._reduction import (
    argmax,
    argmin,
    average,
    batch_l2_norm_squared,
    cumprod,
    cumsum,
    logsumexp,
    max,
    mean,
    min,
    prod,
    sum,
    sum_to,
)

__all__ = [
    "MaxPooling2D", "absolute", "absolute_error", "accuracy", "add", "arccos", "arcsin", "arctan", "arctan2",
    "arctanh", "argmax", "argmax_crf1d", "argmin", "average", "average_pooling_1d", "average_pooling_2d",
    "average_pooling_3d", "average_pooling_nd", "batch_det", "batch_inv", "batch_l2_norm_squared",
    "batch_matmul", "batch_normalization", "bernoulli_nll", "bias", "bilinear", "binary_accuracy", "black_out",
    "broadcast", "broadcast_to", "cast", "ceil", "classification_summary", "clip", "clipped_relu", "concat",
    "connectionist_temporal_classification", "contrastive", "convolution_1d", "convolution_2d",
    "convolution_3d", "convolution_nd", "copy", "cos", "cosh", "crelu", "crf1d", "cross_covariance", "cumprod",
    "cumsum", "deconvolution_1d", "deconvolution_2d", "deconvolution_3d", "deconvolution_nd", "decov",
    "depth2space", "depthwise_convolution_2d", "det", "diagonal", "dilated_convolution_2d", "dropout", "dstack",
    "einsum", "elu", "embed_id", "erf", "erfc", "exp", "expand_dims", "expm1", "f1_score", "fix",
    "fixed_batch_normalization", "flatten", "flip", "fliplr", "flipud", "floor", "fmod", "forget", "gaussian",
    "gaussian_kl_divergence", "gaussian_nll", "get_item", "group_normalization", "gumbel_softmax",
    "hard_sigmoid", "hinge", "hstack", "huber_loss", "identity", "im2col", "inv", "layer_normalization",
    "leaky_relu", "linear", "linear_interpolate", "local_response_normalization", "log", "log1p", "log2",
    "log10", "log_softmax", "logsumexp", "lstm", "matmul", "max", "max_pooling_1d", "max_pooling_2d",
    "max_pooling_3d", "max_pooling_nd", "maximum", "maxout", "mean", "mean_absolute_error",
    "mean_squared_error", "min", "minimum", "moveaxis", "n_step_bigru", "n_step_bilstm", "n_step_birnn",
    "n_step_gru", "n_step_lstm", "n_step_rnn", "ndtr", "negative_sampling", "normalize", "pad", "pad_sequence",
    "permutate", "precision", "prelu", "prod", "r2_score", "recall", "relu", "relu6", "repeat", "reshape",
    "resize_images", "roi_pooling_2d", "rollaxis", "rrelu", "rsqrt", "scale", "scatter_add", "select_item",
    "selu", "separate", "sigmoid", "sigmoid_cross_entropy", "sign", "sin", "sinh", "slstm", "softmax",
    "softmax_cross_entropy", "softplus", "space2depth", "spatial_pyramid_pooling_2d",
    "spatial_transformer_grid", "spatial_transformer_sampler", "split_axis", "sqrt", "square",
    "squared_difference", "squared_error", "squeeze", "stack", "sum", "sum_to", "swapaxes", "swish", "tan",
    "tanh", "tensordot", "tile", "transpose", "transpose_sequence", "tree_lstm", "triplet", "unpooling_1d",
    "unpooling_2d", "unpooling_3d", "unpooling_nd", "upsampling_2d", "vstack", "where", "zoneout",
]  # fmt: skip

globals().update({name: _objects.function_class(name, globals()[f]) for name, f in _objects.CLASSES.items()})

# Version 1 had its links here too.
_LINKS = {
    "BatchNormalization", "Bilinear", "BinaryHierarchicalSoftmax", "Convolution2D", "Deconvolution2D",
    "EmbedID", "Inception", "InceptionBN", "Linear", "NegativeSampling", "Parameter", "PReLU",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in _LINKS:
        return getattr(importlib.import_module("hardy.links"), name)
    return missing(__name__)(name)
