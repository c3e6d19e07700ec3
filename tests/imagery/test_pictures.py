import numpy as np
import pytest
from PIL import Image

from wiltwatch import WiltwatchError
from wiltwatch.imagery.io.pictures import find_pictures, picture_size, read_picture


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".tif"])
@pytest.mark.parametrize("scale", [1, 0.1])
def test_pictures_are_turned_upright(tmp_path, suffix, scale):
    stored = np.zeros((200, 400, 3), np.uint8)
    stored[:100, :200, 0] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # turn a quarter clockwise to show
    path = tmp_path / f"松树{suffix}"
    Image.fromarray(stored).save(path, exif=exif)
    pixels = read_picture(path, scale)
    assert picture_size(path) == (200, 400)
    assert pixels.shape == (400 * scale, 200 * scale, 3)
    assert pixels[2, -3, 0] > 240 and pixels[2, 2, 0] < 15
    assert find_pictures(tmp_path) == [path]


def test_a_cut_off_picture_is_named(tmp_path):
    path = tmp_path / "cut.jpg"
    Image.effect_noise((200, 200), 50).save(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(WiltwatchError, match=r"cut\.jpg"):
        read_picture(path)
