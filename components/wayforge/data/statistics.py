"""LeRobot's statistics of one feature, gathered file by file in memory that does not grow with the dataset."""

import numpy as np
import pyarrow as pa
import simplejpeg

from wayforge.data import schema

_QUANTILES = 1, 10, 50, 90, 99
_ROWS, _IMAGES = 20_000, 128  # the most that are sampled


class Statistics:
    """Quantiles, and all figures of images, come from an even sample of the `total` rows. The rest are exact."""

    def __init__(self, feature: dict, total: int) -> None:
        self._feature, self._pictured = feature, feature["dtype"] == "image"
        self._stride, self._count = total // (_IMAGES if self._pictured else _ROWS) + 1, 0
        self._sample, self._parts = list[np.ndarray](), list[tuple]()

    def add(self, column: pa.ChunkedArray) -> None:
        sampled = np.arange(-self._count % self._stride, len(column), self._stride)
        self._count += len(column)
        if self._pictured:
            images = [simplejpeg.decode_jpeg(column[row]["bytes"].as_py())[::4, ::4] for row in sampled]
            self._sample.append(values := np.reshape(images, (-1, 3, 1, 1)) / 255)
        else:
            values = schema.from_arrow(column, self._feature).reshape(-1, *self._feature["shape"])
            self._sample.append(values[sampled])
        if len(values):
            moments = values.mean(0, dtype=float), values.var(0, dtype=float)
            self._parts.append((len(values), values.min(0), values.max(0), *moments))

    def as_json(self) -> dict:
        counts, lows, highs, means, variances = map(np.array, zip(*self._parts, strict=True))
        mean = np.average(means, 0, counts)
        spread = np.sqrt(np.average(variances + (means - mean) ** 2, 0, counts))
        found = {"min": lows.min(0), "max": highs.max(0), "mean": mean, "std": spread}
        quantiles = np.percentile(np.concatenate(self._sample), _QUANTILES, axis=0)
        found |= zip((f"q{share:02d}" for share in _QUANTILES), quantiles, strict=True)
        count = -(-self._count // self._stride) if self._pictured else self._count
        return {key: value.tolist() for key, value in found.items()} | {"count": [count]}
