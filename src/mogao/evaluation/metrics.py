"""The metrics' names and display settings. docs/metrics.md defines each metric."""

from enum import StrEnum
from typing import NamedTuple


class MetricKind(StrEnum):
    """What a metric is computed from."""

    PIXEL = "pixels"  # the pixels of one pair of images
    LPIPS = "lpips"  # the VGG features of one pair of images
    DISTRIBUTION = "set"  # the Inception features of a whole set, so it has no value per image


class Metric(NamedTuple):
    """How a metric is computed and displayed."""

    title: str
    higher_is_better: bool
    digits: int  # after the decimal point
    kind: MetricKind = MetricKind.PIXEL

    @property
    def heading(self) -> str:
        """The title, with an arrow that points towards better values."""
        return f"{self.title} {'↑' if self.higher_is_better else '↓'}"


METRICS = {
    "l1": Metric("L1 %", higher_is_better=False, digits=2),
    "mse": Metric("MSE", higher_is_better=False, digits=4),
    "psnr": Metric("PSNR", higher_is_better=True, digits=2),
    "ssim": Metric("SSIM", higher_is_better=True, digits=3),
    "uqi": Metric("UQI", higher_is_better=True, digits=3),
    "vif": Metric("VIF", higher_is_better=True, digits=3),
    "hole_l1": Metric("L1 % in the hole", higher_is_better=False, digits=2),
    "hole_psnr": Metric("PSNR in the hole", higher_is_better=True, digits=2),
    "silk_paper_uqi": Metric("UQI, silk paper’s", higher_is_better=True, digits=4),
    "silk_paper_vif": Metric("VIF, silk paper’s", higher_is_better=True, digits=4),
    "lpips": Metric("LPIPS", higher_is_better=False, digits=3, kind=MetricKind.LPIPS),
    "fid": Metric("FID", higher_is_better=False, digits=1, kind=MetricKind.DISTRIBUTION),
    "kid": Metric("KID ×1000", higher_is_better=False, digits=1, kind=MetricKind.DISTRIBUTION),
}
PIXEL_METRICS = tuple(name for name, metric in METRICS.items() if metric.kind is MetricKind.PIXEL)
PER_IMAGE_METRICS = tuple(name for name, metric in METRICS.items() if metric.kind is not MetricKind.DISTRIBUTION)
