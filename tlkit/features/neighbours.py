"""The nearest neighbours of each row among vectors that are held in memory."""

import numpy as np

NUMBERS_AT_A_TIME = 2**23


def nearest_rows(rows: np.ndarray, among: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return for each row the `count` highest products with those of `among`, and whose they are, in no order."""
    count, step = min(count, len(among)), max(1, NUMBERS_AT_A_TIME // len(among))
    products, numbers = np.empty((len(rows), count), np.float32), np.empty((len(rows), count), np.int32)
    for at in range(0, len(rows), step):
        block = rows[at : at + step] @ among.T
        numbers[at : at + step] = np.argpartition(block, -count, axis=1)[:, -count:]
        products[at : at + step] = np.take_along_axis(block, numbers[at : at + step], 1)
    return products, numbers
