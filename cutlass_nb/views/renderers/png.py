"""Writes small PNG files, for the pictures that notebooks store."""

import io

import numpy as np
from PIL import Image

_COLOURS = 256


def compact(picture: Image.Image) -> bytes:
    """The picture as a PNG file with a palette of 256 colours, which keeps its transparency.

    The palette is taken from the picture's own colours, so flat areas keep theirs exactly, which Pillow's quantisers
    do not promise. The result is the same on every machine.
    """
    pixels = np.asarray(picture.convert("RGBA")).view("<u4").ravel()
    starts = np.flatnonzero(np.r_[True, pixels[1:] != pixels[:-1]])  # runs sort much faster than pixels
    lengths = np.diff(starts, append=pixels.size)
    packed, colour_of_run = np.unique(pixels[starts], return_inverse=True)
    colours = packed.view(np.uint8).reshape(-1, 4)
    channels = colours.T.astype(np.int32, order="C")
    channels[:3] = (channels[:3] - 128) * channels[3] // 255  # a hue matters only as far as it is opaque
    chosen, nearest = _choose(channels, np.bincount(colour_of_run, lengths))

    result = Image.frombytes("P", picture.size, np.repeat(nearest[colour_of_run], lengths).tobytes())
    result.putpalette(colours[chosen].tobytes(), "RGBA")
    file = io.BytesIO()
    result.save(file, "png", compress_level=9)
    return file.getvalue()


def _choose(channels: np.ndarray, counts: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Picks up to 256 of an image's colours as its palette. Returns their indices, and for every colour the number of
    the nearest palette entry.

    `channels` has an RGBA column for each distinct colour, and `counts` says how many pixels have it. The choice is
    greedy: it keeps adding the colour that is furthest from the palette so far, weighted so that large areas count for
    more than the soft edges of letters.
    """
    weights, errors = np.sqrt(counts), np.full(counts.size, 4 * 256**2, np.int32)
    nearest = np.zeros(counts.size, np.uint8)
    chosen: list[int] = []
    for index in range(min(_COLOURS, counts.size)):
        chosen.append(int(np.argmax(errors * weights)))
        distances = sum((channel - channel[chosen[-1]]) ** 2 for channel in channels)
        nearest[distances < errors] = index
        errors = np.minimum(errors, distances)
    return chosen, nearest
