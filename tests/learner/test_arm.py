"""Tests of the bfloat16 Arm layers against torch's float32 layers."""

import copy

import pytest
import torch
from torch import nn

from go_engine.model_io.conversion import create_random_network
from go_engine.network.block_types import BLOCK_TYPES
from go_engine.network.blocks import ConvNorm
from go_engine.network.calibration import generate_random_planes
from learner.arm.conv_norm import has_bf16_support, replace_layers
from tests.support.boards import create_small_spec

pytestmark = pytest.mark.skipif(
    not has_bf16_support(torch.device("cpu")), reason="needs an Arm CPU with bfloat16"
)
BOTH_MODES = pytest.mark.parametrize("is_training", [True, False], ids=["training", "frozen"])


@pytest.fixture(params=[1, 3])
def torch_threads(request):
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(previous_thread_count)


def create_exact_tensor(*shape):
    """Return values whose Winograd terms are exact in bfloat16, so that packing adds no error."""
    return torch.randint(-16, 17, shape) / 16


def create_arm_copy(layer):
    trunk = nn.Sequential(ConvNorm(1, 1, 3), nn.ReLU(), copy.deepcopy(layer))
    replace_layers(trunk)
    return trunk[2]


def measure_relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


@BOTH_MODES
@pytest.mark.usefixtures("torch_threads")
@pytest.mark.parametrize("variant", ["linear", "relu", "skip", "bias"])
@pytest.mark.parametrize(
    ("batch_size", "input_count", "output_count", "board_size"),
    [(1, 6, 10, 5), (3, 8, 8, 2), (8, 8, 16, 6), (40, 16, 32, 9), (19, 17, 8, 19)],
)
def test_layer_matches_torch(
    batch_size, input_count, output_count, board_size, variant, is_training
):
    torch.manual_seed(0)
    torch_layer = ConvNorm(input_count, output_count, 3).train(is_training)
    torch_layer.conv.weight.data = create_exact_tensor(output_count, input_count, 3, 3)
    norm = torch_layer.norm
    norm.weight.data = create_exact_tensor(output_count)
    norm.weight.data[0] = 0  # gamma's gradient must not be derived by dividing by gamma
    nn.init.normal_(norm.bias)
    nn.init.normal_(norm.running_mean)
    nn.init.uniform_(norm.running_var, 5, 20)
    arm_layer = create_arm_copy(torch_layer)
    x = create_exact_tensor(batch_size, input_count, board_size, board_size).requires_grad_()
    grad_output = create_exact_tensor(batch_size, output_count, board_size, board_size)
    addend_shapes = {"skip": [grad_output.shape], "bias": [(batch_size, output_count, 1, 1)]}
    addends = [torch.randn(shape, requires_grad=True) for shape in addend_shapes.get(variant, [])]

    def run_forward_and_backward(layer):
        output = layer(x) if variant == "linear" else layer.forward_relu(x, *addends)
        leaves = x, *layer.parameters(), *addends
        return output, *torch.autograd.grad(output, leaves, grad_output)

    actual = run_forward_and_backward(arm_layer)
    expected = run_forward_and_backward(torch_layer)
    errors = list(map(measure_relative_error, actual, expected))
    # Batch norm makes an operand of these two gradients inexact, so they have a rounding error.
    assert errors.pop(1) < 4e-3
    assert errors.pop(1) < (4e-3 if is_training else 1e-5)
    assert max(errors) < 1e-5
    torch.testing.assert_close(arm_layer.state_dict(), torch_layer.state_dict())


@BOTH_MODES
@pytest.mark.parametrize("block", BLOCK_TYPES)
def test_trunk_gradient_is_as_accurate_as_direct_bfloat16_convolution(block, is_training):
    spec = create_small_spec(blocks=3, channels=16, block=block)
    errors = {"arm": 0, "direct": 0}
    for seed in range(4):
        reference = create_random_network(spec, seed).trunk.train(is_training)
        trunks = {name: copy.deepcopy(reference) for name in errors}
        replace_layers(trunks["arm"])
        round_convolution_operands(trunks["direct"])
        assert list(trunks["arm"].state_dict()) == list(reference.state_dict())
        planes = torch.from_numpy(generate_random_planes(spec, 32, seed)).float()
        expected = compute_gradient(reference, planes)
        for name, trunk in trunks.items():
            errors[name] += measure_relative_error(compute_gradient(trunk, planes), expected)
    assert 0 < errors["arm"] < 1.4 * errors["direct"]


def round_convolution_operands(trunk):
    """Round the inputs, weights and output gradients of the 3x3 convolutions to bfloat16."""

    def round_values(_module, tensors):
        return tuple(tensor + (tensor.bfloat16() - tensor).detach() for tensor in tensors)

    def round_gradient(_module, _inputs, output):
        output.register_hook(lambda gradient: gradient.bfloat16().float())

    for module in trunk.modules():
        if isinstance(module, ConvNorm) and module.conv.kernel_size == (3, 3):
            module.conv.weight.data = module.conv.weight.data.bfloat16().float()
            module.conv.register_forward_pre_hook(round_values)
            module.conv.register_forward_hook(round_gradient)


def compute_gradient(trunk, planes):
    loss = (trunk(planes) - planes[:, :1]).square().mean()
    gradients = torch.autograd.grad(loss, list(trunk.parameters()))
    return torch.cat([gradient.flatten() for gradient in gradients])


def test_inputs_are_rounded_to_nearest_bfloat16():
    layer = ConvNorm(1, 1, 3).eval()
    nn.init.dirac_(layer.conv.weight)
    inputs = torch.randn(8, 1, 9, 9, generator=torch.Generator().manual_seed(0))
    # In the last column of an odd board, the filter's center multiplies the input itself.
    actual, expected = create_arm_copy(layer)(inputs), layer(inputs.bfloat16().float())
    torch.testing.assert_close(actual[..., -1], expected[..., -1])


@BOTH_MODES
def test_relu_preserves_nan(is_training):
    layer = create_arm_copy(ConvNorm(8, 8, 3).train(is_training))
    assert layer.forward_relu(torch.full((8, 8, 5, 5), torch.nan)).isnan().all()
