import pickle
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import poolhouse
from tests.cli.images import opened, spacing

pytestmark = pytest.mark.usefixtures("shell")

COPY = "--op max --ksize 1"
HALVE = "--op max --ksize 2"
TYPES = [
    "bool",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
]
LAYOUTS = [
    {},
    {"byteorder": ">"},
    {"byteorder": ">", "compression": "zlib", "rowsperstrip": 5},
    {"compression": "lzw", "tile": (16, 16), "bigtiff": True},
]


def noise(shape, dtype="uint16"):
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    return random.normal(size=shape) > 0 if dtype == "bool" else random.normal(size=shape).astype(dtype)


def nodata_tag(text):
    return [(42113, "s", 0, text, False)]


def assert_holds(name, want, axes, series=None):
    """Read it whole, and a piece of it once it has been pickled."""
    image = pickle.loads(pickle.dumps(opened(name, series=series)))
    assert (image.dtype, image.meaning.letters, image.shape) == (want.dtype, axes, want.shape)
    np.testing.assert_array_equal(image.read().astype(want.dtype), want, strict=True)
    piece = tuple(slice(size // 3, size) for size in want.shape)
    np.testing.assert_array_equal(image.read(piece).astype(want.dtype), want[piece], strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", TYPES)
def test_stored_values_in_their_own_type(shell, dtype, layout):
    x = noise((18, 21), dtype)
    tifffile.imwrite("in.tif", x, metadata=None, photometric="miniswhite", **layout)
    assert_holds("in.tif", x, "YX")
    assert shell(f"pool in.tif out.tif {HALVE}") == (0, "", "")
    assert_holds("out.tif", x[:, :20].reshape(9, 2, 10, 2).max((1, 3)), "YX")
    assert tifffile.TiffFile("out.tif").pages[0].photometric.name == "MINISWHITE"


@pytest.mark.parametrize("layout", LAYOUTS[::3])
@pytest.mark.parametrize("planes", ["contig", "separate"])
@pytest.mark.parametrize(
    ("photometric", "samples", "extras"),
    [
        ("rgb", 3, ()),
        ("rgb", 4, (0,)),
        ("rgb", 4, (1,)),
        ("minisblack", 3, (0, 0)),
        ("minisblack", 7, (0,) * 6),
        ("separated", 4, ()),
    ],
)
def test_bands_come_last_and_keep_their_meaning(shell, photometric, samples, extras, planes, layout):
    x = noise((18, 21, samples), "uint8")
    stored = x if planes == "contig" else np.moveaxis(x, -1, 0)
    tifffile.imwrite("in.tif", stored, photometric=photometric, planarconfig=planes, extrasamples=extras, **layout)
    assert_holds("in.tif", x, "YXS")
    assert shell(f"pool in.tif out.tif {COPY}")[0] == 0
    assert_holds("out.tif", x, "YXS")
    page = tifffile.TiffFile("out.tif").pages[0]
    assert (page.photometric.name.lower(), page.extrasamples) == (photometric, extras)
    if samples < 5:
        assert ("colour roles" in shell(f"pool in.tif out.png {COPY}")[2]) == ((photometric, samples) != ("rgb", 3))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
@pytest.mark.parametrize(
    ("letters", "shape", "axes"),
    [
        ("WC", (5, 3), "XS"),
        ("HW", (1, 3), "YX"),
        *(("HWC", (4, 5, samples), "YXS") for samples in range(1, 7)),
        ("CHW", (3, 4, 5), "CYX"),
        ("DHW", (3, 4, 3), "ZYX"),
        ("DHW", (1, 4, 1), "ZYX"),
        ("NWC", (2, 5, 3), "IXS"),
        ("NHWC", (1, 4, 5, 3), "IYXS"),
        ("NCDHW", (2, 3, 1, 4, 5), "ICZYX"),
    ],
)
def test_what_we_write_reads_back_equal(shell, letters, shape, axes, dtype):
    np.save("in.npy", x := noise(shape, dtype))
    assert shell(f"pool in.npy out.tif {COPY} --data-format {letters}") == (0, "", "")
    assert_holds("out.tif", x, axes)


@pytest.mark.parametrize(
    ("axes", "options", "data_format", "pooled"),
    [
        ("IYX", {"metadata": None}, "DHW", "IYX"),
        ("ZYX", {"imagej": True, "truncate": True, "byteorder": ">"}, "DHW", "ZYX"),
        ("ZCYX", {"imagej": True}, "CDHW", "ZYX"),
        ("TZCYX", {"imagej": True, "compression": "zlib"}, "NCDHW", "ZYX"),
        ("TYX", {"imagej": True}, "CHW", "YX"),
        ("TCZYX", {"ome": True, "compression": "zlib"}, "NCDHW", "ZYX"),
        ("CTYX", {"ome": True}, "NCHW", "YX"),
    ],
)
def test_a_stack_is_pooled_along_its_own_axes(shell, axes, options, data_format, pooled):
    x = noise((4, 6, 4, 8, 10)[-len(axes) :])
    tifffile.imwrite("in.tif", x, photometric="minisblack", **{"metadata": {"axes": axes}} | options)
    assert_holds("in.tif", x, axes)
    note = f"poolhouse: note: in.tif: its axes, {axes}, are pooled as {data_format}.\n"
    assert shell(f"pool in.tif out.tif {HALVE}") == (0, "", note)
    for axis in map(axes.index, pooled):
        x = np.maximum(*(x.take(range(start, x.shape[axis], 2), axis) for start in (0, 1)))
    assert_holds("out.tif", x, axes)
    written = tifffile.TiffFile("out.tif")
    assert (written.is_imagej, written.is_ome) == ("imagej" in options, "ome" in options)
    assert shell(f"compare in.tif {HALVE} --expected out.tif --check")[0] == 0


def test_axes_without_a_data_format_need_one(shell):
    tifffile.imwrite("in.tif", x := noise((2, 5, 6, 8)))
    status, _, errors = shell(f"pool in.tif out.npy {HALVE}")
    assert (status, "no default for the axes QQYX" in errors) == (2, True)
    assert shell(f"pool in.tif out.tif {HALVE} --data-format NCHW") == (0, "", "")
    assert_holds("out.tif", poolhouse.pool(x, op="max", ksize=2, data_format="NCHW"), "QQYX")


def test_a_stack_written_a_page_at_a_time():
    for page in (x := noise((9, 6, 8))):
        tifffile.imwrite("in.tif", page, append=True)
    assert_holds("in.tif", x, "IYX")


@pytest.mark.parametrize("options", [{"metadata": None}, {}, {"subifds": 1}])
def test_an_overview_is_no_page(options):
    x = noise((32, 48))
    with tifffile.TiffWriter("in.tif") as file:
        file.write(x, **options)
        file.write(x[::2, ::2], subfiletype=1, metadata=None)
    assert_holds("in.tif", x, "YX")


def test_a_mask_is_no_page():
    with tifffile.TiffWriter("in.tif") as file:
        file.write(x := noise((6, 8)), metadata=None)
        file.write(x > 9000, subfiletype=4, photometric="mask", metadata=None)
    assert_holds("in.tif", x, "YX")
    np.testing.assert_array_equal(opened("in.tif").read().mask, x <= 9000)


@pytest.mark.parametrize("other", [noise((16, 24)), noise((5, 7)), noise((32, 48), "int16")])
def test_of_several_images_one_must_be_chosen(shell, other):
    x = noise((9, 32, 48))
    with tifffile.TiffWriter("in.tif") as file:
        for page in (*x[:3], other, *x[3:]):
            file.write(page, metadata=None)
    for words, cause in (("", "holds 2 images"), ("--series 2", "series must be from 0 to 1")):
        status, _, errors = shell(f"pool in.tif out.npy {COPY} {words}")
        assert (status, cause in errors) == (2, True)
    assert_holds("in.tif", x, "IYX", 0)
    assert shell(f"pool in.tif out.tif {COPY} --series 1") == (0, "", "")
    assert_holds("out.tif", other, "YX")


@pytest.mark.parametrize("stated", [2, 4])
def test_a_description_of_too_few_or_too_many_pages(shell, stated):
    with tifffile.TiffWriter("in.tif") as file:
        for page in noise((3, 6, 8)):
            file.write(page, description=f"ImageJ=1.54\nslices={stated}\n", metadata=None, compression="zlib")
    status, _, errors = shell(f"pool in.tif out.npy {COPY}")
    assert (status, "pages" in errors) == (2, True)


@pytest.mark.parametrize(
    "options",
    [{}, {"metadata": None}, {"compression": "zlib"}, {"imagej": True, "truncate": True}, {"ome": True}, None],
)
def test_a_truncated_stack_is_never_a_shorter_one(caplog, options):
    x = noise((2, 6, 8))
    if options is None:
        Image.fromarray(x[0]).save("in.tif", save_all=True, append_images=[Image.fromarray(x[1])])
    else:
        tifffile.imwrite("in.tif", x, **options)
    data, refused = Path("in.tif").read_bytes(), 0
    for length in (lengths := range(2, len(data), 7)):
        Path("cut.tif").write_bytes(data[:length])
        try:
            np.testing.assert_array_equal(opened("cut.tif").read(), x, f"cut at {length}", strict=True)
        except poolhouse.PoolError as error:
            assert str(error).startswith("cut.tif: this TIFF is damaged")
            refused += 1
    assert (refused > 0.9 * len(lengths), caplog.text) == (True, "")


def test_a_palette_gives_its_indices(shell):
    Image.fromarray(noise((6, 8, 3), "uint8")).quantize(8).save("in.tif")
    status, _, errors = shell(f"pool in.tif out.tif {COPY}")
    assert (status, errors.count("\n"), "palette's indices" in errors) == (0, 1, True)
    assert_holds("out.tif", np.asarray(Image.open("in.tif")), "YX")
    assert Image.open("out.tif").getpalette() == Image.open("in.tif").getpalette()
    shell("pool in.tif out.tif --op avg --ksize 2")
    assert Image.open("out.tif").mode == "L"


def test_an_orientation_is_carried_and_not_applied(shell):
    tifffile.imwrite("in.tif", x := noise((6, 8)), extratags=[(274, "H", 1, 6, False)])
    assert "orientation tag, 6, is not applied" in shell(f"pool in.tif out.tif {COPY}")[2]
    assert_holds("out.tif", x, "YX")
    assert tifffile.TiffFile("out.tif").pages[0].tags["Orientation"].value == 6


@pytest.mark.parametrize(
    ("dtype", "text", "want"),
    [
        ("int16", "32767", 32767),
        ("uint8", "0", 0),
        ("uint8", "255.0", 255),
        ("uint8", "-9999", None),
        ("uint8", "1.5", None),
        ("uint8", "nan", None),
        ("uint64", "18446744073709551615", 2**64 - 1),
        ("float32", "-3.4028234663852886e+38", float(np.finfo("f4").min)),
        ("float32", "-9999.9", float(np.float32(-9999.9))),
        ("float32", "-1.7e308", None),
        ("float32", "nan", np.nan),
    ],
)
def test_the_nodata_tag_also_fills_absent_tiles(dtype, text, want):
    tiles = iter([np.ones((16, 16), dtype), None])
    tifffile.imwrite("in.tif", tiles, shape=(16, 32), dtype=dtype, tile=(16, 16), extratags=nodata_tag(text))
    np.testing.assert_equal(opened("in.tif").meaning.nodata, want)
    assert_holds("in.tif", np.array([[1, want or 0]], dtype).repeat(16, 0).repeat(16, 1), "YX")


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({}, {}),
        ({"imagej": True}, {}),
        ({"resolution": (4, 5), "resolutionunit": 3}, {"X": (0.25, "centimeter"), "Y": (0.2, "centimeter")}),
        (
            {"imagej": True, "resolution": (4, 5), "metadata": {"axes": "ZYX", "unit": "\\u00B5m", "spacing": 3}},
            {"X": (0.25, "micrometer"), "Y": (0.2, "micrometer"), "Z": (3, "micrometer")},
        ),
        ({"imagej": True, "metadata": {"axes": "TYX", "finterval": 2, "tunit": "min"}}, {"T": (2, "minute")}),
        (
            {
                "ome": True,
                "metadata": {"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeZ": 7, "PhysicalSizeZUnit": "nm"},
            },
            {"X": (2, "micrometer"), "Z": (7, "nanometer")},
        ),
    ],
)
def test_spacing_is_only_what_the_file_says(options, want):
    tifffile.imwrite("in.tif", noise((2, 6, 8)), **options)
    assert spacing("in.tif") == want


def test_chunks_are_tiles_or_strips():
    x = noise((2, 3, 40, 50))
    tifffile.imwrite("tiles.tif", x, photometric="rgb", planarconfig="separate", tile=(16, 32))
    tifffile.imwrite("strips.tif", np.moveaxis(x, 1, -1), photometric="rgb", rowsperstrip=7)
    assert [tuple(opened(name).chunks) for name in ("tiles.tif", "strips.tif")] == [(1, 16, 32, 1), (1, 7, 50, 3)]


def test_fax_pages():
    x = noise((2, 18, 21), "bool")
    Image.fromarray(x[0]).save("in.tif", compression="group4", save_all=True, append_images=[Image.fromarray(x[1])])
    assert_holds("in.tif", x, "IYX")


def test_directories_that_form_a_loop(shell):
    tifffile.imwrite("in.tif", noise((6, 8)), metadata=None, byteorder="<")
    data = bytearray(Path("in.tif").read_bytes())
    link = 10 + 12 * data[8]
    data[link : link + 4] = data[4:8]
    Path("in.tif").write_bytes(data)
    assert "circular reference" in shell(f"pool in.tif out.npy {COPY}")[2]


@pytest.mark.parametrize("order", "<>")
def test_pixels_at_an_odd_offset(shell, order):
    tifffile.imwrite("in.tif", x := noise((6, 80), "float32"), byteorder=order)
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        start = file.pages[0].dataoffsets[0]
        file.pages[0].tags["StripOffsets"].overwrite(start + 1)
    data = Path("in.tif").read_bytes()
    Path("in.tif").write_bytes(data[:start] + b"\0" + data[start:])
    assert_holds("in.tif", x, "YX")
    assert shell(f"pool in.tif in.tif {HALVE}") == (0, "", "")
    assert_holds("in.tif", x.reshape(3, 2, 40, 2).max((1, 3)), "YX")
