"""The compiled loop that cuts jittered windows out of canvases."""

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled


@compiled
def warp_windows(
    canvases: NDArray[np.uint8], sources: NDArray[np.int64], matrices: NDArray[np.float64], windows: NDArray[np.uint8]
) -> None:
    """Fill each window from the canvas `sources[i]`, bilinearly.

    `matrices[i]` (2, 3) takes a window's (x, y, 1) to the canvas, both measured from their centres.
    """
    height, width = windows.shape[1:]
    last_y, last_x = canvases.shape[1] - 1, canvases.shape[2] - 1
    for index in range(len(windows)):
        source, m = sources[index], matrices[index]
        for row in range(height):
            v = row - (height - 1) / 2
            row_x, row_y = m[0, 1] * v + m[0, 2] + last_x / 2, m[1, 1] * v + m[1, 2] + last_y / 2
            for column in range(width):
                u = column - (width - 1) / 2
                x = min(max(m[0, 0] * u + row_x, 0.0), last_x - 1e-6)
                y = min(max(m[1, 0] * u + row_y, 0.0), last_y - 1e-6)
                left, top = int(x), int(y)
                across, down = x - left, y - top
                upper = canvases[source, top, left] * (1 - across) + canvases[source, top, left + 1] * across
                lower = canvases[source, top + 1, left] * (1 - across) + canvases[source, top + 1, left + 1] * across
                windows[index, row, column] = int(upper + (lower - upper) * down + 0.5)
