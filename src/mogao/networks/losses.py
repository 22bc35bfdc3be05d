"""Loss terms. Each returns a scalar tensor.

Where a loss says that it broadcasts, `prediction` may hold several batches along the batch axis. Each is compared
with `target`, and the result is their mean.
"""

from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from mogao.networks.backbones import FeatureMaps
from mogao.networks.filters import apply_gaussian_blur

MS_SSIM_SIGMAS = (0.5, 1.0, 2.0, 4.0, 8.0)  # px
MS_SSIM_RADIUS = 16  # px, so 33 taps
SSIM_C1, SSIM_C2 = 0.01**2, 0.03**2  # for values in [0, 1]
MIN_MASK_RATIO = 0.01  # bounds the gain of `normalize_by_mask_ratio`


def sum_losses(losses: Iterable[Tensor]) -> Tensor:
    """Return the sum of one or more scalar losses."""
    return torch.stack(list(losses)).sum()


def normalize_by_mask_ratio(loss: Tensor, mask: Tensor) -> Tensor:
    """Divide `loss` by the batch's mask ratio, or by MIN_MASK_RATIO if that is larger."""
    return loss / mask.mean().clamp_min(MIN_MASK_RATIO)


def l1(found: Tensor, wanted: Tensor, weight: Tensor | None = None) -> Tensor:
    """Return the mean of `weight`·|`found` − `wanted`| over all elements. The prediction, `found`, broadcasts."""
    # This function is public API, so its argument names stay as released.
    errors = (found.unflatten(0, (-1, len(wanted))) - wanted).abs()
    if weight is not None:
        errors = errors * weight
    return errors.mean(dtype=torch.float32)


def compute_gan_loss(logits: Tensor, *, target_is_real: bool) -> Tensor:
    """Return the binary cross-entropy of discriminator `logits` against the label real or fake."""
    return F.softplus(-logits.float() if target_is_real else logits.float()).mean()


def compute_discriminator_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Return softplus(−D(real)) + softplus(D(fake)), each averaged over its logits."""
    return compute_gan_loss(real_logits, target_is_real=True) + compute_gan_loss(fake_logits, target_is_real=False)


def compute_r1_penalty(discriminator: Callable[[Tensor], Tensor], real_images: Tensor) -> Tensor:
    """Return the batch mean of ‖∇ₓ ΣD(x)‖² at real images (Mescheder et al. 2018)."""
    real_images = real_images.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(discriminator(real_images).sum(), real_images, create_graph=True)
    return gradient.square().sum((1, 2, 3)).mean()


def slice_features(features: FeatureMaps, start: int, stop: int | None = None) -> FeatureMaps:
    """Slice each layer's feature map along the batch axis."""
    return {layer: feature_map[start:stop] for layer, feature_map in features.items()}


def compute_perceptual_loss(prediction: FeatureMaps, target: FeatureMaps, layers: Iterable[str]) -> Tensor:
    """Return the sum over `layers` of the L1 distance between feature maps. It broadcasts."""
    return sum_losses(l1(prediction[layer], target[layer]) for layer in layers)


def compute_style_loss(prediction: FeatureMaps, target: FeatureMaps, layers: Iterable[str]) -> Tensor:
    """Return the sum over `layers` of the L1 distance between Gram matrices. It broadcasts."""
    return sum_losses(
        l1(_compute_gram_matrix(prediction[layer]), _compute_gram_matrix(target[layer])) for layer in layers
    )


def compute_perceptual_and_style_losses(
    prediction: FeatureMaps, target: FeatureMaps, layers_by_term: dict[str, tuple[str, ...]]
) -> dict[str, Tensor]:
    """Return the terms "perceptual" and "style", each on its entry in `layers_by_term`."""
    return {
        "perceptual": compute_perceptual_loss(prediction, target, layers_by_term["perceptual"]),
        "style": compute_style_loss(prediction, target, layers_by_term["style"]),
    }


def _compute_gram_matrix(feature_map: Tensor) -> Tensor:
    """Return F·Fᵀ / (channels·height·width) as (batch, channels, channels)."""
    flat = feature_map.flatten(2)
    return (flat @ flat.mT).float() / feature_map[0].numel()


def compute_masked_perceptual_loss(
    prediction: FeatureMaps, target: FeatureMaps, mask: Tensor, layers: Iterable[str]
) -> Tensor:
    """Return the mural paper's mask loss, Σᵢ mean(mᵢ·|φᵢ(x) − φᵢ(y)|). mᵢ is `mask`, averaged to layer i's size."""
    losses = []
    for layer in layers:
        stride = mask.shape[2] // target[layer].shape[2]
        losses.append(l1(prediction[layer], target[layer], weight=F.avg_pool2d(mask, stride)))
    return sum_losses(losses)


def compute_ms_ssim_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """Return 1 − MS-SSIM for (batch, 3, height, width) images in [0, 1].

    This is the form of Zhao et al. 2017, which widens the Gaussian window instead of downsampling the images.
    """
    with torch.autocast(prediction.device.type, enabled=False):  # variances cancel catastrophically in 16 bits
        x, y = prediction.float(), target.float()
        moments = torch.stack([x, y, x * x + y * y, x * y]).contiguous()
        contrast_structure = torch.ones_like(moments[0])
        for sigma in MS_SSIM_SIGMAS:
            mean_x, mean_y, mean_squares, mean_xy = apply_gaussian_blur(
                moments, sigma, MS_SSIM_RADIUS, renormalize=True
            )
            product_of_means = mean_x * mean_y
            squared_means = mean_x**2 + mean_y**2
            covariance = mean_xy - product_of_means
            variance_sum = mean_squares - squared_means
            contrast_structure = contrast_structure * (2 * covariance + SSIM_C2) / (variance_sum + SSIM_C2)
        # The luminance term uses only the last, widest window.
        ms_ssim = contrast_structure * (2 * product_of_means + SSIM_C1) / (squared_means + SSIM_C1)
        return 1 - ms_ssim.mean()


def compute_histogram_loss(prediction: Tensor, target: Tensor, *, per_channel: bool = True) -> Tensor:
    """Return the mean of (x − h(x))² on the 0 to 255 scale, where h matches x's histogram to `target`'s.

    That equals the mean squared difference of the sorted values (Risser et al. 2017). It broadcasts.
    """
    start_dim = 2 if per_channel else 1
    sorted_prediction = prediction.float().flatten(start_dim).contiguous().sort().values
    sorted_target = target.float().flatten(start_dim).contiguous().sort().values
    differences = sorted_prediction.unflatten(0, (-1, len(target))) - sorted_target
    return 255**2 * differences.square().mean()
