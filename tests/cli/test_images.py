import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from tests.cli.images import opened

RANDOM = np.random.default_rng(0)
COPY = "--op max --ksize 1"


def png(width, height, depth, kind, rows=b"", **chunks):
    header = struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, 0)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    named = [name.encode() + data for name, data in parts.items()]
    framed = (struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in named)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    ("depth", "kind", "row", "key", "want"),
    [
        (1, 0, b"\x40", [1], [[0, 255], [255, 0]]),
        (2, 0, b"\x60", [2], [[85, 255], [170, 0]]),
        (4, 0, b"\x12", [2], [[17, 255], [34, 0]]),
        (8, 0, b"\1\2", [2], [[1, 255], [2, 0]]),
        (16, 0, b"\1\0\2\0", [512], [[256, 65535], [512, 0]]),
        (8, 2, bytes(range(6)), [3, 4, 5], [[0, 1, 2, 255], [3, 4, 5, 0]]),
        (16, 2, struct.pack(">6H", *range(300, 306)), [303, 304, 305], [[300, 301, 302, 65535], [303, 304, 305, 0]]),
    ],
)
def test_a_colour_key_is_alpha_at_every_depth(shell, depth, kind, row, key, want):
    Path("in.png").write_bytes(png(2, 1, depth, kind, b"\0" + row, tRNS=struct.pack(f">{len(key)}H", *key)))
    assert shell(f"pool in.png out.npy {COPY}") == (0, "", "")
    assert np.load("out.npy").tolist() == [want]


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("shape", [(5, 3), (1, 1), (5, 1, 2), (1, 5, 3), (2, 3, 4)])
def test_a_png_reads_back_equal(shell, shape, dtype):
    np.save("in.npy", x := RANDOM.integers(0, np.iinfo(dtype).max, shape, dtype))
    assert shell(f"pool in.npy out.png {COPY} --data-format {'HWC'[: len(shape)]}") == (0, "", "")
    np.testing.assert_array_equal(opened("out.png").read(), x, strict=True)


@pytest.mark.parametrize("name", ["in.png", "in.jpg"])
@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_turned_upright(shell, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RANDOM.integers(0, 255, (6, 8, 3), np.uint8)).save(name, exif=exif)
    assert shell(f"pool {name} out.npy {COPY}") == (0, "", "")
    np.testing.assert_array_equal(np.load("out.npy"), ImageOps.exif_transpose(Image.open(name)))


def test_an_animation_says_that_it_gives_one_frame(shell):
    frames = [Image.new("L", (4, 4), grey) for grey in (7, 9)]
    frames[0].save("in.png", save_all=True, append_images=frames[1:])
    assert "first of its 2 frames" in shell(f"pool in.png out.npy {COPY}")[2]
    assert np.load("out.npy").max() == 7


@pytest.mark.parametrize("name", ["in.png", "in.jpg", "in.tif"])
def test_the_limit_on_an_image_is_settable(shell, monkeypatch, name):
    imagecodecs.imwrite(name, np.zeros((10, 20, 3), np.uint8), **{"compression": "lzw"} if "tif" in name else {})
    monkeypatch.setenv("POOLHOUSE_MAX_IMAGE_BYTES", "599")
    status, _, errors = shell(f"pool {name} out.npy {COPY}")
    assert (status, "take 600 bytes, over the limit of 599; raise --max-image-bytes" in errors) == (2, True)
    assert shell(f"pool {name} out.npy {COPY} --max-image-bytes 600") == (0, "", "")
    assert "max_image_bytes must be a positive" in shell(f"pool {name} out.npy {COPY} --max-image-bytes 0")[2]
    monkeypatch.setenv("POOLHOUSE_MAX_IMAGE_BYTES", "1GB")
    assert "POOLHOUSE_MAX_IMAGE_BYTES must be a positive" in shell(f"pool {name} out.npy {COPY}")[2]


@pytest.mark.parametrize(("side", "cause"), [(14_000, "cannot be read"), (100_000, "over the limit of 2147483648")])
def test_the_default_limit_is_judged_from_the_header(shell, side, cause):
    Path("in.png").write_bytes(png(side, side, 8, 2))
    assert cause in shell(f"pool in.png out.npy {COPY}")[2]


def test_a_mapped_tiff_needs_no_memory(shell):
    tifffile.imwrite("in.tif", np.ones((10, 20), np.uint8))
    assert shell(f"pool in.tif out.npy {COPY} --max-image-bytes 1") == (0, "", "")


@pytest.mark.parametrize(("name", "widest"), [("out.jpg", 65_500), ("out.png", 1_000_000)])
def test_the_widest_image(shell, tmp_path, name, widest):
    np.save("in.npy", np.zeros((1, widest + 1), np.uint8))
    status, _, errors = shell(f"pool in.npy {name} {COPY} --data-format HW")
    assert (status, errors.count("\n"), f"holds 1 to {widest} rows" in errors) == (2, 1, True)
    assert [file.name for file in tmp_path.iterdir()] == ["in.npy"]
    assert shell(f"pool in.npy {name} --op max --ksize 1,2 --strides 1 --data-format HW") == (0, "", "")
    assert opened(name).read().shape == (1, widest)
