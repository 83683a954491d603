"""The libraries' products in fp32: oneDNN's inside PyTorch, and the best rate of any on a model's products alone."""

import subprocess
import time

import numpy as np
import torch
from jobs import BUILD, ENVIRONMENT


# An op of its own, because the compiler takes PyTorch's only with constant weights.
@torch.library.custom_op("bench::onednn_linear", mutates_args=())
def onednn_linear(left: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, weight, bias, "none", [], "")


@onednn_linear.register_fake
def shape_of_result(left, weight, bias=None):
    return left.new_empty(*left.shape[:-1], weight.shape[0])


class OnednnLinear(torch.autograd.Function):
    """On x86, PyTorch gives fp32 products to MKL, which is slow on AMD's processors."""

    @staticmethod
    def forward(context, inputs, weight, bias):
        context.save_for_backward(inputs, weight)
        return onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(context, grad):
        inputs, weight = context.saved_tensors
        rows = grad.flatten(0, -2)
        bias_grad = rows.sum(0) if context.needs_input_grad[2] else None
        return onednn_linear(grad, weight.T), onednn_linear(rows.T, inputs.flatten(0, -2).T), bias_grad


def use_onednn(model):
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.forward = lambda inputs, layer=layer: OnednnLinear.apply(inputs, layer.weight, layer.bias)


def least_seconds(call):
    """By the same rule as onednn_products.cpp."""
    seconds = []
    while len(seconds) < 3 or sum(seconds) < 0.2:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    time.sleep(0.2)  # until this library's threads have stopped spinning
    return min(seconds)


def time_libraries(threads, rows, columns, depth, order):
    left = torch.rand(rows, depth) if order[0] == "N" else torch.rand(depth, rows).T
    right = torch.rand(depth, columns) if order[1] == "N" else torch.rand(columns, depth).T
    result = torch.zeros(rows, columns)
    command = [BUILD / "tests/onednn_products", *map(str, (threads, rows, columns, depth)), order]
    return {
        "oneDNN": float(subprocess.check_output(command, env=ENVIRONMENT)),
        "PyTorch's oneDNN": least_seconds(lambda: onednn_linear(left, right.T)),
        "MKL": least_seconds(lambda: torch.mm(left, right, out=result)),
        "OpenBLAS": least_seconds(lambda: np.matmul(left.numpy(), right.numpy(), out=result.numpy())),
    }


def library_rates(threads, dense_layers):
    """GFLOP/s by library, and with the best one for each product. A dense layer is (count, rows, inputs, outputs)."""
    torch.set_num_threads(threads)
    flops, seconds = 0, {}
    for count, rows, inputs, outputs in dense_layers:
        for shape in [(rows, outputs, inputs, "NT"), (rows, inputs, outputs, "NN"), (outputs, inputs, rows, "TN")]:
            times = time_libraries(threads, *shape)
            flops += count * 2 * rows * inputs * outputs
            for name, taken in (times | {"best": min(times.values())}).items():
                seconds[name] = seconds.get(name, 0) + count * taken
    return {name: flops / taken / 1e9 for name, taken in seconds.items()}
