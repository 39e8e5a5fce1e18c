"""``widemargin createsamples``: opencv_createsamples's flags and files."""

import logging
from pathlib import Path

import typer

from widemargin.cli.opencv_flags import SETTINGS, Flag, parse_flags

__all__ = ["SETTINGS", "command"]

logger = logging.getLogger(__name__)

MAX_BYTES = 1 << 31

FLAGS = {
    "info": Flag(None, "the list of pictures and boxes, to read (with -vec) or to write (with -img)"),
    "img": Flag(None, "one picture of the object"),
    "vec": Flag(None, "the .vec file to write, or alone, to view"),
    "bg": Flag(None, "the list, or a folder, of backgrounds"),
    "num": Flag(1000, "the most samples", 1, 10**7),
    "bgcolor": Flag(0, "the grey level that is transparent", 0, 255),
    "bgthresh": Flag(80, "how far from -bgcolor is still transparent", 0, 255),
    "inv": Flag(False, "invert the object"),
    "randinv": Flag(False, "invert the object half the time"),
    "maxidev": Flag(40, "the largest change in brightness", 0, 255),
    "maxxangle": Flag(1.1, "the largest turn about the x axis, in radians", 0, 6.2832),
    "maxyangle": Flag(1.1, "the largest turn about the y axis", 0, 6.2832),
    "maxzangle": Flag(0.5, "the largest turn in the picture's plane", 0, 6.2832),
    "show": Flag(False, "also write a sheet of the samples, as VEC.png"),
    "w": Flag(24, "the samples' width", 3, 1024),
    "h": Flag(24, "the samples' height", 3, 1024),
    "maxscale": Flag(-1.0, "the object's largest size in a scene, in windows; -1 is automatic", -1, 10**4),
    "rngseed": Flag(12345, "the seed", 0, 2**31),
}


def command(context: typer.Context) -> None:
    """Make a .vec file or test scenes with opencv_createsamples's flags."""
    flags = parse_flags("createsamples", context.args, FLAGS)
    window, count, vec = (flags["w"], flags["h"]), flags["num"], flags["vec"]
    if not vec and not (flags["img"] and flags["bg"] and flags["info"]):
        raise ValueError("give -img and -vec; -img, -bg and -info; -info and -vec; or -vec alone")

    import numpy as np

    from widemargin._runtime.threads import thread_count
    from widemargin.cascade.training import sample_files
    from widemargin.cascade.training.distortion import Cutout, Distortion, distorted_samples
    from widemargin.io.annotations import background_images
    from widemargin.io.images import load_grey
    from widemargin.io.vec import read_vec, write_vec

    if flags["img"]:
        rng = np.random.default_rng(flags["rngseed"])
        cutout = Cutout.keyed(load_grey(flags["img"]), flags["bgcolor"], flags["bgthresh"])
        if not cutout.mask.getbbox():
            raise ValueError(f"all of {flags['img']} is within -bgthresh of -bgcolor, so nothing of it would show")
        angles = flags["maxxangle"], flags["maxyangle"], flags["maxzangle"]
        distortion = Distortion(angles, flags["maxidev"], 0.5 if flags["randinv"] else float(flags["inv"]))
        backgrounds = background_images(flags["bg"])
        if flags["bg"] and not backgrounds:
            raise ValueError(f"{flags['bg']} lists no pictures")
        if not vec:
            info = Path(flags["info"])
            written = sample_files.write_scenes(
                info, cutout, backgrounds[:count], window, flags["maxscale"], distortion, rng
            )
            logger.info("Wrote %d scenes and %s", written, info)
            return
        if count * window[0] * window[1] > MAX_BYTES:
            raise ValueError(f"{count:,} samples of {window[0]}x{window[1]} are over the limit of {MAX_BYTES:,} pixels")
        plain = [np.full(window[::-1], flags["bgcolor"], np.uint8)]
        samples = distorted_samples(cutout, backgrounds or plain, window, count, distortion, rng, thread_count())
    elif flags["info"]:
        samples = sample_files.crop_boxes(flags["info"], window, count)
    else:
        samples = read_vec(vec, window)
    is_new = flags["img"] or flags["info"]
    if is_new:
        Path(vec).parent.mkdir(parents=True, exist_ok=True)
        write_vec(vec, samples)
    logger.info("%s holds %d samples of %dx%d", vec, len(samples), *window)
    if len(samples) and (flags["show"] or not is_new):
        sample_files.write_sheet(Path(f"{vec}.png"), samples)
        print(f"{vec}.png")
