"""PSNR and LPIPS of baselines and runs, compared with Telea, on test tiles with NVIDIA's masks; and a contact sheet."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from common import create_parser, load_masked_tiles, paint_holes_white, select_indices, write_contact_sheet

from mogao.arrays import TILE_SIZE
from mogao.evaluation.scorer import Scorer
from mogao.params.results import ScoringParams
from mogao.runs.restorer import Restorer

SHEET_COLUMN_COUNT = 6


def restore_tiles(model, images, masks, *, use_oracle):
    restorer = Restorer.from_name(model)
    if not restorer.is_network:
        return restorer(images, masks)
    track = "oracle" if use_oracle else restorer.settings.track
    conditioning = replace(restorer.conditioning_builder, track=track)(images, masks)
    print(f"{model}: {track}, with lines on {np.mean(conditioning.lines > 0):.1%} of the pixels")
    return restorer(images, masks, conditioning)


def compute_mean_psnrs(model_outputs, images, masks):
    scorer = Scorer(["psnr"], ScoringParams())
    return [scorer.summarize_scores(scorer(outputs, images, masks))["psnr"] for outputs in model_outputs]


def compute_mean_lpips(model_outputs, images, masks, tile_count):
    """Score tile by tile, so that the features of each original are computed once for all models."""
    scorer = Scorer(["lpips"], ScoringParams())
    distances = []
    for index in select_indices(len(images), tile_count):
        rows = slice(index, index + 1)
        distances.append([scorer(outputs[rows], images[rows], masks[rows])[0]["lpips"] for outputs in model_outputs])
    return np.mean(distances, axis=0)


def main():
    parser = create_parser(__doc__, "corpus", "shards", count=96, split="test", out=Path("benchmark-output"))
    parser.add_argument("models", nargs="*", default=["repeat"], help="names of baselines, or run directories")
    parser.add_argument("--lpips", type=int, default=48, help="the number of tiles that are scored with LPIPS")
    parser.add_argument("--oracle", action="store_true", help="give runs their extractor's lines of the intact tiles")
    options = parser.parse_args()
    images, masks = load_masked_tiles(options.corpus, options.shards, options.split, options.count)
    models = ["telea", *options.models]
    model_outputs = [restore_tiles(model, images, masks, use_oracle=options.oracle) for model in models]

    psnrs = compute_mean_psnrs(model_outputs, images, masks)
    distances = compute_mean_lpips(model_outputs, images, masks, options.lpips)
    for model, psnr, distance in zip(models, psnrs, distances, strict=True):
        psnr_gain = psnr - psnrs[0]
        distance_change = distance / distances[0] - 1
        print(f"| `{model}` | {psnr:.2f} dB ({psnr_gain:+.2f}) | {distance:.3f} ({distance_change:+.0%}) |")

    rows = [images, paint_holes_white(images, masks), *model_outputs]
    cells = [row[index] for row in rows for index in select_indices(options.count, SHEET_COLUMN_COUNT)]
    write_contact_sheet(cells, SHEET_COLUMN_COUNT, TILE_SIZE, options.out / f"{options.shards.name}.png")


if __name__ == "__main__":
    main()
