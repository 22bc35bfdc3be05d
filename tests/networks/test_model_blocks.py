"""The optimized blocks of individual models, each against its plain formula."""

from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mogao.networks.layers import freeze_module
from mogao.networks.models import lama, madf, mat, medfe, stma

assert_close = partial(torch.testing.assert_close, atol=2e-5, rtol=1e-4)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def test_stma_dilated_attention_matches_formula():
    block = stma.MultiScaleDilatedAttention(16).eval()
    x = torch.randn(2, 16, 16, 24)
    branches = [block.dilated[index](x[:, 4 * index : 4 * index + 4]).relu() for index in range(4)]
    context = block.fuse(torch.cat(branches, 1))
    scores = block.gate(x)
    standardized = (scores - scores.mean((2, 3), keepdim=True)) / (scores.std((2, 3), keepdim=True) + 1e-9)
    gate = torch.sigmoid(10 * standardized - 5)
    torch.testing.assert_close(block(x), block.attention(x * (1 - gate) + context * gate))


@pytest.mark.parametrize("kernel_size", [3, 5, 7])
def test_madf_conv_matches_per_position_kernels(kernel_size):
    layer = madf.MaskAwareConv(4, 6, kernel_size, 5)
    x, mask_features = torch.randn(2, 4, 12, 16), torch.rand(2, 5, 6, 8)
    *bases, constant_kernel = layer.bases.weight.reshape(6, -1)
    kernels = F.conv2d(mask_features, torch.stack(bases, 1)[..., None, None], constant_kernel).reshape(2, 6, -1, 48)
    windows = F.unfold(x, kernel_size, padding=kernel_size // 2, stride=2)
    expected = (kernels * windows[:, None]).sum(2).relu().reshape(2, 6, 6, 8)
    assert_close(layer(x, mask_features), expected)


def test_medfe_equalization_matches_sums_over_positions():
    x = torch.randn(2, 3, 5, 6)
    expected = torch.zeros(2, 6, 5, 6)
    positions = list(product(range(5), range(6)))
    padded, padded_gates = F.pad(x, [1] * 4), F.pad(x.sigmoid(), [1] * 4)
    for row, column in positions:
        squared_distances = (torch.tensor(positions) - torch.tensor([row, column])).square().sum(1)
        expected[:, :3, row, column] = x.flatten(2) @ (-squared_distances / (2 * 1.5**2)).softmax(0)
        window = np.s_[:, :, row : row + 3, column : column + 3]
        scores = (padded_gates[window].flatten(2) * x.sigmoid()[:, :, row, column, None]).mean(1, keepdim=True)
        expected[:, 3:, row, column] = (padded[window].flatten(2) * scores.softmax(2)).sum(2)
    assert_close(medfe.equalize_features(x), expected)


def test_lama_fourier_conv_matches_its_four_paths():
    layer = lama.FourierConv(16).eval()
    x = torch.randn(2, 16, 6, 8)
    local_input, global_input = F.pad(x, [1] * 4, "reflect").split([4, 12], dim=1)
    reduced = layer.spectral.narrow(x[:, 4:])
    spectrum = torch.fft.rfft2(reduced, norm="ortho")
    interleaved = layer.spectral.mix(torch.stack([spectrum.real, spectrum.imag], 2).flatten(1, 2))
    filtered = torch.fft.irfft2(torch.complex(interleaved[:, ::2], interleaved[:, 1::2]), (6, 8), norm="ortho")
    local_weight = layer.to_local.weight
    local_output = F.conv2d(local_input, local_weight[:, :4]) + F.conv2d(global_input, local_weight[:, 4:])
    global_output = layer.to_global(local_input) + layer.spectral.widen(reduced + filtered)
    expected = layer.norm(torch.cat([local_output, global_output], 1)).relu()
    assert_close(layer(x), expected)
    assert_close(freeze_module(layer)(x), expected)


def test_mat_attention_masks_invalid_tokens_and_then_validates_their_window():
    block = mat.TransformerBlock(12, window_size=4, shift=2)
    x = torch.randn(1, 8, 8, 12)
    validity = torch.zeros(1, 1, 8, 8)
    validity[..., 2:4, 2:5] = 1
    output, next_validity = block(x, validity)
    assert next_validity[0, 0, 2:6, 2:6].all()
    assert next_validity.sum() == 16
    perturbed = x.clone()
    perturbed[:, 5, 5] = 9  # an invalid token of the same window
    perturbed[:, 1, 1] = 9  # a token of another window
    perturbed_output, _ = block(perturbed, validity)
    assert_close(perturbed_output[:, 2:5, 2:5], output[:, 2:5, 2:5])
