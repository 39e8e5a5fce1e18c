"""The sliding-window scan, which serves both detection and the mining of negatives.

Each level of the pyramid (``ladder``) is cut into tiles that fit the cache, and each tile is resized and integrated
on the spot (``tiles``). Runs of neighbouring windows then go through the cascade as vectors (``blocks``). A 16-bit
upper bound on each stage's score (``screen``) removes nearly all of them, and OpenCV's own arithmetic (``exact``)
decides the rest. ``sweep`` joins the steps.
"""

from widemargin.cascade.scan.scanner import Hits, Scanner

__all__ = ["Hits", "Scanner"]
