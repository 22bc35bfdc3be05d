"""The time of PSNR, SSIM, UQI and VIF together, compared with the fastest of three libraries for each."""

from functools import partial
from pathlib import Path

import numpy as np
import sewar.full_ref as sewar
import torch
import torchmetrics.functional.image as torchmetrics
from common import create_parser, load_masked_tiles, measure_min_seconds, report_speedup
from skimage import metrics as skimage

from mogao.baselines.telea import fill_holes
from mogao.evaluation.scorer import Scorer
from mogao.params.results import ScoringParams


def to_tensor(image):
    return torch.tensor(image).permute(2, 0, 1)[None].float()


def wrap_torchmetrics(function, **options):
    return lambda target, prediction: function(to_tensor(prediction), to_tensor(target), **options)


# By metric and library. Each function takes the target and the prediction, as (H, W, 3) uint8 arrays.
REFERENCE_FUNCTIONS = {
    "psnr": {
        "scikit-image": skimage.peak_signal_noise_ratio,
        "sewar": sewar.psnr,
        "torchmetrics": wrap_torchmetrics(torchmetrics.peak_signal_noise_ratio, data_range=255),
    },
    "ssim": {
        "scikit-image": partial(
            skimage.structural_similarity, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
        ),
        "sewar": sewar.ssim,
        "torchmetrics": wrap_torchmetrics(torchmetrics.structural_similarity_index_measure, data_range=255),
    },
    "uqi": {"sewar": sewar.uqi, "torchmetrics": wrap_torchmetrics(torchmetrics.universal_image_quality_index)},
    "vif": {"sewar": sewar.vifp, "torchmetrics": wrap_torchmetrics(torchmetrics.visual_information_fidelity)},
}


def score_pairs(function, targets, predictions):
    return list(map(function, targets, predictions, strict=True))


def main():
    options = create_parser(__doc__, "corpus", shards=Path("data/shards/murals"), count=12).parse_args()
    targets, masks = load_masked_tiles(options.corpus, options.shards, "test", options.count)
    predictions = np.stack(list(map(fill_holes, targets, masks, strict=True)))

    reference_seconds = 0
    for metric, functions in REFERENCE_FUNCTIONS.items():
        seconds_by_library = {
            library: measure_min_seconds(score_pairs, function, targets, predictions) / options.count
            for library, function in functions.items()
        }
        reference_seconds += min(seconds_by_library.values())
        timings = [f"{library} {1000 * seconds:.1f} ms" for library, seconds in seconds_by_library.items()]
        print(f"{metric}: {', '.join(timings)}")
    scorer = Scorer(list(REFERENCE_FUNCTIONS), ScoringParams())
    seconds = measure_min_seconds(scorer, predictions, targets, masks) / options.count
    report_speedup("PSNR, SSIM, UQI and VIF of a tile", seconds, "The fastest library for each", reference_seconds)


if __name__ == "__main__":
    main()
