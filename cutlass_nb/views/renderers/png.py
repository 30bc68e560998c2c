"""Small PNG files, for the pictures that notebooks store."""

import io

import numpy as np
from PIL import Image

_COLOURS = 256


def compact(picture: Image.Image) -> bytes:
    """With a palette chosen from the picture's own colours. It is exact if they fit, and the same on every machine."""
    pixels = np.asarray(picture.convert("RGB").convert("RGBX")).view("<u4").ravel()
    starts = np.flatnonzero(np.r_[True, pixels[1:] != pixels[:-1]])  # runs sort much faster than pixels
    lengths = np.diff(starts, append=pixels.size)
    packed, colour_of_run = np.unique(pixels[starts], return_inverse=True)
    channels = np.array([packed >> shift & 255 for shift in (0, 8, 16)], np.int32)
    chosen, nearest = _choose(channels, np.bincount(colour_of_run, lengths))

    result = Image.frombytes("P", picture.size, np.repeat(nearest[colour_of_run], lengths).tobytes())
    result.putpalette(channels.T[chosen].astype(np.uint8).tobytes())
    file = io.BytesIO()
    result.save(file, "png", compress_level=9)
    return file.getvalue()


def _choose(channels: np.ndarray, counts: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Keeps adding the colour that is missed most. Large areas count for more than the soft edges of letters."""
    weights, errors = np.sqrt(counts), np.full(counts.size, 3 * 256**2, np.int32)
    nearest = np.zeros(counts.size, np.uint8)
    chosen: list[int] = []
    for index in range(min(_COLOURS, counts.size)):
        chosen.append(int(np.argmax(errors * weights)))
        distances = sum((channel - channel[chosen[-1]]) ** 2 for channel in channels)
        nearest[distances < errors] = index
        errors = np.minimum(errors, distances)
    return chosen, nearest
