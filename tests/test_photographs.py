import numpy as np
import pytest
from PIL import Image

import cutlass_nb as cn

GREY = (np.arange(7 * 13).reshape(7, 13) * 2).astype(np.uint8)


@pytest.mark.parametrize("mode", ["L", "P", "LA", "RGB", "RGBA", "16-bit"])
def test_any_mode_gives_the_same_grey(tmp_path, mode):
    image = Image.fromarray(GREY.astype(np.uint16) * 257) if mode == "16-bit" else Image.fromarray(GREY).convert(mode)
    image.save(tmp_path / "photo.png")
    assert np.array_equal(cn.photograph(tmp_path / "photo.png"), GREY)


def test_a_phones_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(GREY).save(tmp_path / "photo.png", exif=exif)
    assert np.array_equal(cn.photograph(tmp_path / "photo.png"), np.rot90(GREY, -1))


@pytest.mark.parametrize("name", ["missing.jpg", "text.jpg"])
def test_what_is_no_picture_is_named(tmp_path, name):
    (tmp_path / "text.jpg").write_text("hello")
    with pytest.raises(cn.Error, match=name):
        cn.photograph(tmp_path / name)
