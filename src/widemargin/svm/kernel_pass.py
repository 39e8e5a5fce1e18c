"""The one loop that evaluates kernels, for training and for prediction.

Kernel values are made a batch at a time, in the first-level cache, and are either stored or summed with weights.
Each target is handled by one thread, in the order of the sources, so results do not depend on the threads.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin._runtime.jit import compiled
from widemargin._runtime.simd import convert, element, fma, load, splat, store
from widemargin.svm.kernel import Kernel, apply_kernel, panel_width
from widemargin.svm.products import GROUP, Array, Scratch, fill_batch

BATCH = 4 * GROUP


class Sink(NamedTuple):
    """Where kernel values go. The rows of ``block`` and ``sums`` (float64) are padded to whole panels of targets.

    - With no ``weights``, source s is stored in ``block[lines[s]]``.
    - With ``weights`` alone, ``weights[s]`` times source s is added to ``sums[0]``.
    - With ``starts`` too, the weights are a CSR matrix of sources by rows of ``sums``, and ``lines`` its indices.
    """

    block: Array
    sums: Array
    weights: Array
    lines: Array
    starts: Array


@compiled
def kernel_pass(
    kernel: Kernel, targets: Any, sources: Any, sink: Sink, scratch: Scratch, begin: int, end: int, run: int
) -> None:
    """Pass all sources over the targets from ``begin`` to ``end``, taking ``run`` sources at a time."""
    batch, sums, n_sources = scratch.batch, sink.sums, len(sources.picks)
    width = panel_width(batch)
    for run_start in range(0, n_sources, run):
        run_stop = min(run_start + run, n_sources)
        for first in range(begin, end, width):
            for start in range(run_start, run_stop, BATCH):
                count = min(BATCH, run_stop - start)
                fill_batch(targets, first, sources, start, count, scratch)
                apply_kernel(kernel, batch, 0, count * width)
                if len(sink.weights) == 0:
                    for done in range(count):
                        line = element(sink.lines, start + done) * sink.block.shape[1]
                        store(sink.block, line + first, load(batch, done * width, width))
                elif len(sink.starts) == 0:
                    total = splat(0, batch, width)
                    for done in range(count):
                        total = fma(load(batch, done * width, width), element(sink.weights, start + done), total)
                    store(sums, first, load(sums, first, width) + convert(total, np.float64))
                else:
                    for done in range(count):
                        values = convert(load(batch, done * width, width), np.float64)
                        for entry in range(element(sink.starts, start + done), element(sink.starts, start + done + 1)):
                            at = element(sink.lines, entry) * sums.shape[1] + first
                            store(sums, at, fma(values, element(sink.weights, entry), load(sums, at, width)))


@compiled
def add_stored_rows(block: Array, lines: Array, weights: Array, sums: Array, begin: int, end: int) -> None:
    """Add ``weights[s] * block[lines[s]]`` to ``sums`` (float64), from column ``begin`` to ``end``."""
    width = panel_width(block)
    for start in range(0, len(lines), 8):
        for first in range(begin, end, width):
            total = splat(0, block, width)
            for source in range(start, min(start + 8, len(lines))):
                values = load(block, element(lines, source) * block.shape[1] + first, width)
                total = fma(values, element(weights, source), total)
            store(sums, first, load(sums, first, width) + convert(total, np.float64))


@compiled
def copy_stored_block(block: Array, lines: Array, columns: Array, out: Array) -> None:
    """``out[:, : len(columns)] = block[lines][:, columns]``."""
    for source in range(len(lines)):
        start = lines[source] * block.shape[1]
        for target in range(len(columns)):
            out[source, target] = element(block, start + columns[target])
