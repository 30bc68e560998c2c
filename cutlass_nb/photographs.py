"""A photograph as a matrix, for the lessons to compute on."""

import os

import numpy as np

from cutlass_nb.errors import Error

_LONGEST_SIDE = 2048


def photograph(path: str | os.PathLike[str] | None = None) -> np.ndarray:
    """An image file as an upright, grey uint8 matrix; by default, the portrait of Grace Hopper that Matplotlib ships.

    Transparency is laid on white, and a picture is shrunk to at most 2048 pixels a side.
    """
    from matplotlib.cbook import get_sample_data
    from PIL import Image, ImageOps

    file = str(get_sample_data("grace_hopper.jpg", asfileobj=False) if path is None else os.path.expanduser(path))
    try:
        with Image.open(file) as opened:
            image = ImageOps.exif_transpose(opened)
    except (OSError, ValueError, Image.DecompressionBombError) as cause:
        raise Error(f"Cannot read {file} as a picture ({cause}). Give the path of a JPEG, PNG or TIFF file.") from None

    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 8 bits, not scale them
        values = np.nan_to_num(np.asarray(image, np.float64))
        white = 65535 if image.mode.startswith("I;16") else max(values.max(), 1)
        image = Image.fromarray(np.rint(values.clip(0) * (255 / white)).astype(np.uint8))
    grey = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("L")
    grey.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return np.array(grey)
