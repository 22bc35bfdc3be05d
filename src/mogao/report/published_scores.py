"""The scores that the silk paper reports on its own data."""

from mogao.masks.bins import BINS, format_bin
from mogao.report.items import Cell, Number, Table

# Table 1 of the silk paper, by metric and model. The columns are the six bins, all irregular masks, and the square
# mask. The values are text, which keeps their published precision.
SILK_PAPER_SCORES = {
    "L1 % ↓": {
        "LISK": "0.87 2.22 4.04 6.18 8.67 12.55 5.66 5.92",
        "MEDFE": "0.73 1.72 3.01 4.44 5.99 8.27 3.96 3.87",
        "MADF": "0.49 1.35 2.46 3.71 5.04 7.06 3.26 3.43",
    },
    "PSNR ↑": {
        "LISK": "35.19 30.49 27.56 25.31 23.55 21.48 27.40 24.91",
        "MEDFE": "32.60 27.28 24.34 22.28 20.76 18.92 24.47 22.59",
        "MADF": "34.24 28.57 25.46 23.32 21.80 20.01 25.73 23.11",
    },
    "SSIM ↑": {
        "LISK": "0.9752 0.9344 0.8779 0.8124 0.7402 0.6391 0.8322 0.8263",
        "MEDFE": "0.9703 0.9142 0.8374 0.7485 0.6510 0.5001 0.7718 0.7253",
        "MADF": "0.9775 0.9325 0.8685 0.7919 0.7055 0.5565 0.8082 0.7405",
    },
    "FID ↓": {
        "LISK": "7.77 15.51 24.26 36.19 51.32 83.80 21.26 35.54",
        "MEDFE": "6.77 18.94 37.09 61.10 87.47 126.92 36.51 45.67",
        "MADF": "2.06 6.12 12.35 21.34 33.41 54.72 10.43 12.22",
    },
    "UQI ↑": {
        "LISK": "0.9895 0.9864 0.9824 0.9749 0.9652 0.9472 0.9755 0.9748",
        "MEDFE": "0.9960 0.9888 0.9789 0.9671 0.9542 0.9331 0.9704 0.9701",
        "MADF": "0.9974 0.9922 0.9849 0.9758 0.9658 0.9480 0.9782 0.9737",
    },
    "VIF ↑": {
        "LISK": "0.9011 0.8376 0.7666 0.6755 0.5754 0.4487 0.7060 0.7164",
        "MEDFE": "0.9496 0.8545 0.7454 0.6369 0.5367 0.4192 0.6939 0.7150",
        "MADF": "0.9612 0.8912 0.8012 0.7038 0.6085 0.4778 0.7437 0.7326",
    },
}
SILK_PAPER_NOTE = (
    "From “Context-Encoder-Based Image Inpainting for Ancient Chinese Silk”, measured on that paper’s 6,996 images, "
    "with its metric implementations and 1,000 masks per bin. These scores are context and not a target. "
    "LISK’s L1 exceeds what its PSNR allows, so it appears to be on a different scale."
)


def build_published_table() -> Table:
    """Build the silk paper's Table 1, with each value at its published precision."""
    rows: list[list[Cell]] = []
    for metric, scores_by_model in SILK_PAPER_SCORES.items():
        for model, scores in scores_by_model.items():
            rows.append([metric, model, *map(_parse_number, scores.split())])
    headings = ["Metric", "Model", *map(format_bin, BINS), "All", "Square"]
    return Table("silk-paper-table-1", "The silk paper’s Table 1", SILK_PAPER_NOTE, headings, rows, is_grouped=True)


def _parse_number(text: str) -> Number:
    _, _, decimal_digits = text.partition(".")
    return Number(float(text), len(decimal_digits))
