"""Approximate nearest neighbours among descriptors, at a nearly constant cost per descriptor."""

import faiss
import numpy as np
from faiss.contrib.ivf_tools import add_preassigned

from mogao.arrays import Array
from mogao.dataset.duplicates.local_features import DESCRIPTOR_NORM, DESCRIPTOR_SIZE
from mogao.execution.console import show_progress

NEIGHBOUR_COUNT = 6  # per descriptor, itself included
MAX_DESCRIPTOR_DISTANCE = 0.5 * DESCRIPTOR_NORM  # Euclidean, between two views of one keypoint
BATCH_SIZE = 50_000  # descriptors

# The index is an inverted multi-index: each half of a descriptor is quantised, and the two codes name its cell.
SUBSPACE_COUNT = 2
MAX_BITS_PER_SUBSPACE = 11
FEATURES_PER_CELL = 16  # on average; the cell count grows with the collection
PROBE_COUNT = 10  # cells searched per descriptor
MAX_COMPARISONS = 400  # per descriptor, which limits the cost of crowded cells
KMEANS_ITERATIONS = 5
TRAINING_SAMPLES_PER_CENTROID = 60


def find_neighbours(descriptors: Array) -> Array:
    """Return the (descriptors, NEIGHBOUR_COUNT) row indices of each one's nearest neighbours, or -1 if too distant."""
    quantizer = _train_quantizer(descriptors)
    index = _create_index(quantizer)
    batch_starts = range(0, len(descriptors), BATCH_SIZE)

    # Every descriptor is both an entry and a query, so its nearest cells are computed once for both.
    nearest_cells = np.empty((len(descriptors), index.nprobe), np.int32)
    for start in show_progress(batch_starts, "Indexing", len(batch_starts)):
        batch = descriptors[start : start + BATCH_SIZE].astype(np.float32)
        _, cells = quantizer.search(batch, index.nprobe)
        nearest_cells[start : start + BATCH_SIZE] = cells
        add_preassigned(index, batch, cells[:, 0].copy())

    query_order = np.argsort(nearest_cells[:, 0])  # consecutive queries then read cells that are in the CPU cache
    neighbours = np.empty((len(descriptors), NEIGHBOUR_COUNT), np.int32)
    for start in show_progress(batch_starts, "Searching", len(batch_starts)):
        rows = query_order[start : start + BATCH_SIZE]
        queries = descriptors[rows].astype(np.float32)
        cells = nearest_cells[rows].astype(np.int64)
        unused_cell_distances = np.zeros(cells.shape, np.float32)
        squared_distances, indices = index.search_preassigned(queries, NEIGHBOUR_COUNT, cells, unused_cell_distances)
        neighbours[rows] = np.where(squared_distances < MAX_DESCRIPTOR_DISTANCE**2, indices, -1)
    return neighbours


def _train_quantizer(descriptors: Array) -> faiss.MultiIndexQuantizer:
    cell_bits = np.log2(len(descriptors) / FEATURES_PER_CELL)
    bits_per_subspace = int(np.clip(round(cell_bits / SUBSPACE_COUNT), 1, MAX_BITS_PER_SUBSPACE))
    quantizer = faiss.MultiIndexQuantizer(DESCRIPTOR_SIZE, SUBSPACE_COUNT, bits_per_subspace)
    quantizer.pq.cp.niter = KMEANS_ITERATIONS
    quantizer.pq.cp.min_points_per_centroid = 1  # otherwise faiss prints a warning for a small collection
    sample_count = TRAINING_SAMPLES_PER_CENTROID * 2**bits_per_subspace
    sampling_step = max(1, len(descriptors) // sample_count)
    quantizer.train(descriptors[::sampling_step].astype(np.float32))
    return quantizer


def _create_index(quantizer: faiss.MultiIndexQuantizer) -> faiss.IndexIVFScalarQuantizer:
    int8_encoding = faiss.ScalarQuantizer.QT_8bit_direct_signed
    by_residual = False
    index = faiss.IndexIVFScalarQuantizer(
        quantizer, DESCRIPTOR_SIZE, quantizer.ntotal, int8_encoding, faiss.METRIC_L2, by_residual
    )
    index.is_trained = True  # int8 values are stored as they are
    index.nprobe = min(PROBE_COUNT, quantizer.ntotal)
    index.max_codes = MAX_COMPARISONS
    return index
