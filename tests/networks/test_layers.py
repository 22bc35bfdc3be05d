"""Shared layers, each against a library's implementation or its plain formula."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage
from timm.models.swin_transformer import SwinTransformerBlock

from mogao.networks.attention import SwinLayer, apply_patch_attention
from mogao.networks.filters import apply_gaussian_blur, compute_sobel_gradients
from mogao.networks.layers import OutputConv
from mogao.networks.norms import BatchChannelNorm, add_layer_norm
from mogao.networks.partial_conv import PartialConv
from mogao.networks.stylegan import ModulatedConv

assert_close = partial(torch.testing.assert_close, atol=2e-5, rtol=1e-4)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.mark.parametrize(("size", "shift"), [((16, 24), 0), ((16, 24), 4), ((8, 8), 4)])
def test_swin_layer_matches_timm(size, shift):
    layer = SwinLayer(64, shift)
    reference = SwinTransformerBlock(64, size, num_heads=2, window_size=8, shift_size=shift)
    reference_modules = {
        layer.attention_norm: reference.norm1,
        layer.qkv: reference.attn.qkv,
        layer.project: reference.attn.proj,
        layer.mlp_norm: reference.norm2,
        layer.mlp[0]: reference.mlp.fc1,
        layer.mlp[2]: reference.mlp.fc2,
    }
    for module, reference_module in reference_modules.items():
        reference_module.load_state_dict(module.state_dict())
    reference.attn.relative_position_bias_table.data = layer.position_bias.data.normal_()
    x = torch.randn(2, 64, *size)
    expected = reference(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
    assert_close(layer(x), expected, atol=1e-4)


def test_patch_attention_matches_convolution_with_patches():
    x = 0.1 * torch.randn(2, 4, 12, 16)
    for sample, actual in zip(x[:, None], apply_patch_attention(x), strict=True):
        downsampled = F.interpolate(sample, scale_factor=0.5, mode="bilinear", align_corners=True)
        keys = F.unfold(downsampled, 3, padding=1)[0].T
        keys = (keys / keys.norm(dim=1, keepdim=True).clamp_min(1e-4)).reshape(-1, 4, 3, 3)
        values = F.unfold(sample, 4, padding=1, stride=2)[0].T.reshape(-1, 4, 4, 4)
        weights = (10 * F.conv2d(downsampled, keys, padding=1)).softmax(1)
        assert_close(actual, F.conv_transpose2d(weights, values, stride=2, padding=1)[0] / 4)


def test_batch_channel_norm_matches_formula():
    norm = BatchChannelNorm(5)
    x = 3 * torch.randn(4, 5, 6, 7) + 1
    blend, scale, shift = (parameter.data.normal_()[:, None, None] for parameter in norm.parameters())

    def standardize_over(axes):
        return (x - x.mean(axes, keepdim=True)) / (x.var(axes, correction=0, keepdim=True) + 1e-5).sqrt()

    expected = scale * (blend * standardize_over((0, 2, 3)) + (1 - blend) * standardize_over((1, 2, 3))) + shift
    torch.testing.assert_close(norm(x), expected)
    torch.testing.assert_close(norm.running_mean, 0.1 * x.mean((0, 2, 3)))
    unfolded_output = norm.eval()(x)
    with torch.no_grad():
        torch.testing.assert_close(norm(x), unfolded_output)


def test_gpu_layer_norm_matches_group_norm():
    base, x, scale = torch.randn(4, 5, 6, 7), 3 * torch.randn(4, 5, 6, 7) + 1, torch.randn(5)
    torch.testing.assert_close(add_layer_norm(base, x, scale), base + F.group_norm(x, 1, scale))


@pytest.mark.parametrize(("kernel_size", "stride"), [(3, 1), (5, 2), (7, 2)])
def test_partial_conv_matches_per_channel_validity(kernel_size, stride):
    layer = PartialConv(7, 4, kernel_size, stride)
    inputs = [(torch.randn(2, channels, 16, 20), (torch.rand(2, 1, 16, 20) < 0.05).float()) for channels in (5, 2)]
    x = torch.cat([features for features, _ in inputs], 1)
    validity = torch.cat([valid.expand_as(features) for features, valid in inputs], 1)
    valid_counts = F.conv2d(validity, torch.ones_like(layer.weight), None, stride, kernel_size // 2)
    expected = F.conv2d(x * validity, layer.weight, None, stride, kernel_size // 2) * kernel_size**2 * 7 / valid_counts
    actual, next_validity = layer(*inputs)
    assert_close(actual, torch.where(valid_counts > 0, expected, 0))
    assert torch.equal(next_validity, (valid_counts[:, :1] > 0).float())
    assert 0 < next_validity.mean() < 1


def test_output_conv_matches_reflection_padded_conv():
    layer = OutputConv(5, 3)
    x = torch.randn(2, 5, 9, 12, requires_grad=True)
    actual = layer(x)
    expected = F.conv2d(F.pad(x, [3] * 4, "reflect"), layer.weight, layer.bias)
    assert_close(actual, expected)
    actual_gradients = torch.autograd.grad(actual.square().sum(), (x, layer.weight))
    expected_gradients = torch.autograd.grad(expected.square().sum(), (x, layer.weight))
    assert_close(actual_gradients, expected_gradients)


def test_modulated_conv_matches_per_sample_weights():
    layer = ModulatedConv(4, 6, 5, add_noise=False)
    x, style = torch.randn(2, 4, 8, 8), torch.randn(2, 5)
    layer.conv.bias.data.normal_()
    for sample, scales, actual in zip(x, layer.modulation(style), layer(x, style), strict=True):
        weight = layer.conv.weight * scales[:, None, None]
        weight = weight / weight.square().sum((1, 2, 3), keepdim=True).sqrt()
        assert_close(actual, 2**0.5 * F.leaky_relu(F.conv2d(sample, weight, layer.conv.bias, padding=1), 0.2))


def test_gaussian_blur_matches_scipy():
    x = torch.rand(1, 3, 20, 30)
    expected = ndimage.gaussian_filter(x.numpy(), 10, mode="constant", radius=35, axes=(2, 3))
    assert_close(apply_gaussian_blur(x, 10, 35), torch.tensor(expected))


def test_sobel_gradients_match_scipy():
    x = torch.rand(1, 3, 20, 30)
    expected = [ndimage.sobel(channel, axis, mode="mirror") for channel in x[0].numpy() for axis in (0, 1)]
    assert_close(compute_sobel_gradients(x)[0], torch.tensor(np.stack(expected)))
