"""Reads a picture file as a matrix of grey levels, for the lessons to compute on."""

import os

import numpy as np

from cutlass_nb.errors import Error

_LONGEST_SIDE = 2048


def photograph(path: str | os.PathLike[str] | None = None) -> np.ndarray:
    """Reads a picture file as a 2-D uint8 array of grey levels, from 0 (black) to 255 (white).

    The picture is turned upright as its EXIF data says, transparent parts become white, and a large picture is shrunk
    to at most 2048 pixels a side.

    Parameters
    ----------
    path
        A file that Pillow can open, such as a JPEG, PNG or TIFF. By default, the portrait of Grace Hopper that comes
        with Matplotlib.

    Examples
    --------
    >>> photo = cn.photograph()
    >>> photo.shape, photo.dtype
    ((600, 512), dtype('uint8'))
    """
    from matplotlib.cbook import get_sample_data
    from PIL import Image, ImageOps

    if not isinstance(path, str | os.PathLike | None):
        raise Error(f"photograph takes the path of a picture's file, not {type(path).__name__}.")
    file = str(get_sample_data("grace_hopper.jpg", asfileobj=False) if path is None else os.path.expanduser(path))
    try:
        with Image.open(file) as opened:
            opened.draft(None, (_LONGEST_SIDE, _LONGEST_SIDE))  # a large JPEG is decoded at a fraction of its size
            image = ImageOps.exif_transpose(opened)
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise Error(f"{file} has more than {limit:,} pixels, which is too many to open. Save a smaller copy.") from None
    except Image.UnidentifiedImageError:
        raise Error(
            f"{file} is no picture that Pillow can read. Give a JPEG, PNG or TIFF; convert HEIC and raw files first."
        ) from None
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Error(f"Cannot read {file} as a picture ({cause}). Give the path of a JPEG, PNG or TIFF file.") from None

    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 8 bits, not scale them
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    elif image.mode == "LAB":
        image = image.getchannel("L")
    grey = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("L")
    grey.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return np.array(grey)


def _eight_bits(values: np.ndarray) -> np.ndarray:
    """Scales the pixels of a 16-bit, 32-bit or floating-point picture to 0–255.

    Cameras often store 10 to 14 bits in 16, so white is taken to be 2ⁿ − 1, for the smallest n that holds the brightest
    pixel.
    """
    brightest = np.max(values, where=np.isfinite(values), initial=1)
    white = 2 ** int(np.ceil(brightest)).bit_length() - 1
    return np.rint(np.nan_to_num(values).clip(0, white) * (255 / white)).astype(np.uint8)
