import collections
import errno
import itertools
import json
import os
from fractions import Fraction
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import xarray
import zarr

from poolhouse._imaging import chunking, image
from poolhouse._imaging.stores import levels

VOLUME = np.random.default_rng(0).integers(0, 60_000, (7, 21, 26), np.uint16)
OMERO = {"channels": [{"color": "00FF00", "label": "GFP", "window": {"min": 0, "max": 9, "start": 1, "end": 8}}]}
OPS = {
    "avg": lambda cells: round(Fraction(sum(cells), len(cells))),
    "sum": sum,
    "max": max,
    "min": min,
    "mode": lambda cells: max(sorted(cells), key=cells.count),
    "median": lambda cells: sorted(cells)[(len(cells) - 1) // 2],
}


def by_blocks(x, factors, op, edge, nodata, min_valid):
    shape = [size // f if edge == "trim" else -(-size // f) for size, f in zip(x.shape, factors, strict=True)]
    out = np.empty(shape, object)
    for index in np.ndindex(*shape):
        block = x[tuple(slice(i * f, (i + 1) * f) for i, f in zip(index, factors, strict=True))]
        cells = [cell for cell in block.ravel().tolist() if cell != nodata]
        out[index] = OPS[op](cells) if len(cells) >= min_valid else nodata
        if len(cells) >= min_valid and out[index] == nodata:
            out[index] += -1 if sum(cells) < nodata * len(cells) else 1
    return out


def model(x, factors, count, op="avg", edge="partial", nodata=None, min_valid=1):
    """Every dataset of integers `x`, as lists."""
    datasets = [x]
    for k in range(1, count + 1):
        start, block = (datasets[-1], factors) if op in ("mode", "median") else (x, [f**k for f in factors])
        datasets.append(by_blocks(start, block, op, edge, nodata, min_valid))
    return [dataset.tolist() for dataset in datasets]


def ome_of(path="out.ome.zarr"):
    return json.loads(Path(path, "zarr.json").read_text())["attributes"]["ome"]


def multiscale_of(path="out.ome.zarr"):
    return ome_of(path)["multiscales"][0]


def arrays(path="out.ome.zarr"):
    return [zarr.open_array(Path(path, one["path"]), mode="r") for one in multiscale_of(path)["datasets"]]


def values(path="out.ome.zarr"):
    return [array[:].tolist() for array in arrays(path)]


def names():
    return "".join(axis["name"] for axis in multiscale_of()["axes"])


def placing(level):
    scale, translation = multiscale_of()["datasets"][level]["coordinateTransformations"]
    return scale["scale"], translation["translation"]


@pytest.fixture
def pyramid(shell):
    def run(flags, output="out.ome.zarr"):
        source, _, rest = flags.partition(" ")
        status, printed, errors = shell(f"pyramid {source} {output} {rest}")
        assert (status, errors) == (0, "")
        return printed

    np.save("in.npy", VOLUME)
    return run


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(chunking, "_TILE_BYTES", 0)
    monkeypatch.setattr(image, "_SPAN_BYTES", 1000)


def test_it_says_what_it_wrote(pyramid):
    assert pyramid("in.npy --factors 1,2,2 --levels 1 --op sum").splitlines() == [
        "out.ome.zarr/0: uint16, z=7 y=21 x=26",
        "out.ome.zarr/1: uint64, z=7 y=11 x=13",
    ]
    assert sorted(os.listdir()) == ["in.npy", "out.ome.zarr"]
    assert [array.metadata.dimension_names for array in arrays()] == [("z", "y", "x")] * 2


@pytest.mark.parametrize(
    ("factors", "chunks"), [((1, 2, 2), "4,8,8"), ((2, 2, 2), "3,7,26"), ((2, 3, 2), "7,5,10"), ((1, 3, 3), "9,99,99")]
)
@pytest.mark.parametrize("op", OPS)
@pytest.mark.sweep
def test_every_chunking_equals_the_model(pyramid, small_tiles, op, factors, chunks):
    x = VOLUME % 4 if op == "mode" else VOLUME
    np.save("in.npy", x)
    pyramid(f"in.npy --factors {','.join(map(str, factors))} --levels 3 --op {op} --chunks {chunks}")
    assert values() == model(x, factors, 3, op)


@pytest.mark.parametrize("edge", ["partial", "trim"])
@pytest.mark.parametrize("op", ["avg", "min", "mode"])
def test_edges_and_missing_cells(pyramid, small_tiles, op, edge):
    x = VOLUME % 3 * 100 + 7
    x[:, :8, :8] = 107
    np.save("in.npy", x)
    pyramid(f"in.npy --factors 2,2,2 --levels 2 --op {op} --edge {edge} --nodata 107 --min-valid 5 --chunks 4,8,8")
    assert values() == model(x, (2, 2, 2), 2, op, edge, 107, 5)
    assert {array.fill_value for array in arrays()} == {107}


def test_the_input_is_read_once_in_its_own_chunks(pyramid, small_tiles, monkeypatch):
    zarr.create_array("in.zarr", data=VOLUME, chunks=(3, 10, 6))
    reads, read = collections.Counter(), image.Transposed.__getitem__

    def counted(self, slices):
        spans = [range(one.start // size, -(-one.stop // size)) for one, size in zip(slices, (3, 10, 6), strict=True)]
        reads.update(itertools.product(*spans))
        return read(self, slices)

    monkeypatch.setattr(image.Transposed, "__getitem__", counted)
    pyramid("in.zarr --factors 2,2,2 --levels 5 --chunks 2,4,4 --threads 1")
    assert list(reads.values()) == [1] * (3 * 3 * 5)
    assert values() == model(VOLUME, (2, 2, 2), 5)


@pytest.mark.parametrize(
    ("shape", "factors", "stored", "chunks"),
    [
        ((50_000, 50_000), (2, 2), (1, 1), [1024, 1024]),
        ((2048, 2048, 2048), (2, 2, 2), (1, 1, 1), [64, 128, 128]),
        ((2048, 2048, 2048), (2, 2, 2), (100, 100, 100), [100, 100, 100]),
        ((2048, 2048, 2048), (1, 2, 2), (1, 2048, 2048), [8, 256, 512]),
        ((2048, 2048, 2048), (100, 100, 100), (1, 1, 1), [100, 100, 100]),
    ],
)
def test_default_chunks_suit_the_input(shape, factors, stored, chunks):
    grid = chunking.Grid(shape, 2, factors, stored)
    assert grid.default_chunks(range(len(shape))) == chunks
    tile = grid.tile(chunks, reversed(range(len(shape))))
    assert grid.bytes_of(tile) <= 64 * 2**20
    assert not np.any(np.mod(tile, [chunks, factors, stored]))


WRITERS = {
    "big.npy": lambda path: np.save(path, np.asfortranarray(VOLUME.astype(">u2"))),
    "plain.tif": lambda path: tifffile.imwrite(path, VOLUME),
    "strips.tif": lambda path: tifffile.imwrite(path, VOLUME, compression="zlib", rowsperstrip=5, byteorder=">"),
    "tiles.tif": lambda path: tifffile.imwrite(path, VOLUME, tile=(16, 16)),
    "two.zarr": lambda path: zarr.create_array(path, data=VOLUME.astype(">u2"), chunks=(2, 9, 9), zarr_format=2),
    "shards.zarr": lambda path: zarr.create_array(path, data=VOLUME, chunks=(2, 4, 4), shards=(4, 8, 16)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(pyramid, small_tiles, name):
    WRITERS[name](name)
    pyramid(f"{name} --factors y=2,x=2 --levels 2 --chunks 4,8,16")
    assert (names(), values()) == ("zyx", model(VOLUME, (1, 2, 2), 2))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "uint64", "int64", "float16", "float32", "float64"])
def test_types_are_kept(pyramid, dtype):
    x = (VOLUME[0] % 5).astype(dtype)
    np.save("in.npy", x)
    pyramid("in.npy --factors 2 --levels 1 --op max")
    assert ([array.dtype for array in arrays()], values()) == ([dtype] * 2, model(x, (2, 2), 1, "max"))


def test_negative_zeros_are_not_taken_for_an_empty_chunk(pyramid):
    np.save("in.npy", np.full((4, 4), -0.0))
    pyramid("in.npy --factors 2 --levels 1")
    assert np.signbit(arrays()[0][:]).all()


@pytest.mark.parametrize(("empty", "flag"), [(0, ""), (np.nan, "--nodata nan"), (-9999, "--nodata -9999")])
def test_an_empty_chunk_is_not_stored(pyramid, empty, flag):
    x = np.array([[empty, empty, empty, 1]] * 2, np.float32)
    np.save("in.npy", x)
    pyramid(f"in.npy --factors 2 --levels 1 --chunks 2 {flag}")
    assert os.listdir("out.ome.zarr/0/c/0") == ["1"]
    np.testing.assert_array_equal(arrays()[0][:], x)


def test_only_the_smaller_datasets_are_cast(pyramid):
    np.save("in.npy", np.array([[1, 2], [3, 4]], np.uint8))
    pyramid("in.npy --factors 2 --levels 1 --output-dtype float32")
    assert ([array.dtype for array in arrays()], values()[1]) == (["uint8", "float32"], [[2.5]])


@pytest.mark.parametrize(
    "source", ["in.png", "in.tif", "in.npy --axes YXC", "named.zarr", "xarray.zarr"], ids=lambda text: text.split()[0]
)
def test_channels_move_to_the_front(pyramid, source):
    x = np.moveaxis(VOLUME[:3], 0, -1).astype(np.uint8, order="C")
    np.save("in.npy", x)
    Path("in.png").write_bytes(imagecodecs.png_encode(x))
    tifffile.imwrite("in.tif", x, photometric="rgb")
    zarr.create_array("named.zarr", data=x, dimension_names=["Y", "X", "band"])
    zarr.create_array("xarray.zarr", data=x, zarr_format=2, attributes={"_ARRAY_DIMENSIONS": ["y", "x", "c"]})
    pyramid(f"{source} --factors 2,3,1 --levels 2 --chunks 8,12,1")
    assert (names(), values()) == ("cyx", model(np.moveaxis(x, -1, 0), (1, 2, 3), 2))
    assert arrays()[0].chunks == (1, 8, 12)


def test_a_hyperstack_keeps_its_axes_and_spacing(pyramid):
    x = VOLUME.ravel()[: 2 * 4 * 3 * 6 * 8].reshape(2, 4, 3, 6, 8)
    metadata = {"axes": "TZCYX", "spacing": 3.0, "unit": "um", "finterval": 10.0}
    tifffile.imwrite("in.tif", x, imagej=True, resolution=(2, 4), metadata=metadata)
    pyramid("in.tif --factors 1,2,1,2,2 --levels 2")
    assert (names(), values()) == ("tczyx", model(x.swapaxes(1, 2), (1, 1, 2, 2, 2), 2))
    assert [axis.get("unit") for axis in multiscale_of()["axes"]] == ["second", None, *["micrometer"] * 3]
    assert placing(2) == ([10, 1, 12, 1, 2], [0, 0, 4.5, 0.375, 0.75])


@pytest.mark.parametrize(("flag", "mean"), [("", 3), ("--nodata 1", -3330), ("--nodata none", -2498)])
def test_a_nodata_tag_is_the_default(pyramid, flag, mean):
    tifffile.imwrite("in.tif", np.array([[1, -9999], [3, 5]], np.int16), extratags=[(42113, "s", 0, "-9999")])
    pyramid(f"in.tif --factors 2 --levels 1 {flag}")
    assert values()[1] == [[mean]]


def test_one_series_of_a_tiff_with_a_note_on_its_palette(pyramid, shell):
    with tifffile.TiffWriter("in.tif") as file:
        file.write(VOLUME[0, :9])
        file.write(VOLUME[1].astype(np.uint8), colormap=np.zeros((3, 256), np.uint16))
    status, _, errors = shell("pyramid in.tif out.ome.zarr --factors 2 --levels 1 --series 1")
    assert status == 0 and "a palette's indices" in errors
    assert values() == model(VOLUME[1].astype(np.uint8), (2, 2), 1, "mode")


def write_image(path, x, version="0.5", multiscale=(), **more):
    steps = [{"type": "scale", "scale": [1, 0.5, 2]}, {"type": "translation", "translation": [0, 10, -4]}]
    axes = [{"name": "ch", "type": "channel"}, *({"name": n, "type": "space", "unit": "meter"} for n in ("row", "col"))]
    one = {"axes": axes, "datasets": [{"path": "full", "coordinateTransformations": steps}], **dict(multiscale)}
    old = {"multiscales": [one | {"version": version}], **more}
    new = {"ome": {"version": version, "multiscales": [one], **more}}
    group = zarr.create_group(path, zarr_format=2 if version < "0.5" else 3, attributes=old if version < "0.5" else new)
    group.create_array("full", data=x)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_an_ome_zarr_image_keeps_its_metadata(pyramid, version):
    for_all = {"coordinateTransformations": [{"type": "scale", "scale": [1, 2, 1]}]}
    write_image("in.zarr", VOLUME[:1], version, for_all, omero=OMERO)
    pyramid("in.zarr --factors row=2,col=3 --levels 2")
    assert values() == model(VOLUME[:1], (1, 2, 3), 2)
    assert multiscale_of()["axes"] == [
        {"name": "ch", "type": "channel"},
        {"name": "row", "type": "space", "unit": "meter"},
        {"name": "col", "type": "space", "unit": "meter"},
    ]
    assert [placing(0), placing(2)] == [([1, 1, 2], [0, 20, -4]), ([1, 4, 18], [0, 21.5, 4])]
    assert (ome_of()["version"], ome_of()["omero"]) == ("0.5", OMERO)


def test_an_axis_keeps_its_orientation(pyramid):
    axes = [{"name": name, "type": "space", "orientation": {"type": "anatomical", "value": name}} for name in "zyx"]
    write_image("in.zarr", VOLUME, multiscale={"axes": axes})
    pyramid("in.zarr --factors 1,2,2 --levels 1")
    assert multiscale_of()["axes"] == axes


def test_a_renamed_axis_keeps_only_what_still_holds(shell):
    write_image("in.zarr", VOLUME[:1], omero=OMERO)
    assert "its channels" in shell("pyramid in.zarr out.ome.zarr --axes zxy --factors 1,2,2 --levels 1")[2]
    assert (names(), placing(0)) == ("zyx", ([1, 2, 0.5], [0, -4, 10]))
    assert "omero" not in ome_of()


def test_labels_keep_their_colours_and_are_not_averaged(pyramid, shell):
    colors = [{"label-value": 1, "rgba": [255, 0, 0, 255]}]
    write_image("in.zarr", VOLUME % 3, **{"image-label": {"colors": colors, "source": {"image": "../../"}}})
    status, _, errors = shell("pyramid in.zarr out.ome.zarr --factors 1,2,2 --levels 1")
    assert (status, "op is mode" in errors, values()) == (0, True, model(VOLUME % 3, (1, 2, 2), 1, "mode"))
    assert ome_of()["image-label"] == {"colors": colors}


@pytest.mark.parametrize(("nodata", "recorded"), [("nan", "NaN"), ("-inf", "-Infinity"), ("-9999", -9999)])
def test_our_own_output_is_an_input(pyramid, nodata, recorded):
    np.save("in.npy", np.array([[1, float(nodata)], [3, 5]], np.float32))
    pyramid(f"in.npy --factors 2 --levels 1 --nodata={nodata}", "first.ome.zarr")
    pyramid("first.ome.zarr --factors 2 --levels 1 --op median")
    assert values()[1] == [[3]]
    assert (multiscale_of()["type"], multiscale_of()["metadata"]["method"]) == ("median", "poolhouse.pyramid")
    assert multiscale_of()["metadata"]["kwargs"] == {
        "factors": [2, 2],
        "op": "median",
        "edge": "partial",
        "nodata": recorded,
        "min_valid": 1,
        "output_dtype": None,
    }


def test_the_first_form_of_our_metadata_is_still_read(pyramid):
    """Stores hold this for good: add to it, and never change it."""
    kwargs = {"factors": [1, 2, 2], "op": "avg", "edge": "partial", "nodata": "NaN", "min_valid": 1}
    method = {"method": "poolhouse.pyramid", "version": "0.1.0", "kwargs": kwargs | {"output_dtype": None}}
    write_image("in.zarr", np.array([[[1, np.nan], [3, 5]]]), multiscale={"type": "avg", "metadata": method})
    pyramid("in.zarr --factors 1,2,2 --levels 1")
    assert values()[1] == [[[3]]]


def damage(path):
    zarr.create_array(path, data=VOLUME, chunks=(4, 8, 8))
    Path(path, "c/1/2/3").write_bytes(b"damaged")


BAD_INPUTS = {
    "line.npy": lambda path: np.save(path, np.arange(9)),
    "empty.npy": lambda path: np.save(path, VOLUME[:0]),
    "colour.npy": lambda path: np.save(path, VOLUME[..., :3]),
    "short.npy": lambda path: Path(path).write_bytes(Path("in.npy").read_bytes()[:-2]),
    "short.tif": lambda path: (tifffile.imwrite(path, VOLUME), os.truncate(path, 4000)),
    "notes.txt": lambda path: Path(path).write_text("no image"),
    "pipe": os.mkfifo,
    "folder": os.mkdir,
    "complex.zarr": lambda path: zarr.create_array(path, data=VOLUME.astype(complex)),
    "earth.zarr": lambda path: zarr.create_array(path, data=VOLUME, dimension_names=["time", "lat", "lon"]),
    "group.zarr": lambda path: zarr.create_group(path).create_array("inner", data=VOLUME),
    "old.zarr": lambda path: write_image(path, VOLUME, "0.3"),
    "invalid.zarr": lambda path: write_image(path, VOLUME, multiscale={"datasets": []}),
    "flat.zarr": lambda path: write_image(path, VOLUME[0]),
    "damaged.zarr": damage,
}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("in.npy out.npy", "OUT must end in"),
        ("in.npy missing/out.zarr", "missing/out.zarr: No such file"),
        ("missing.npy out.zarr", "missing.npy: No such file"),
        ("in.npy out.zarr --factors 2", "factors must be a number from 1 up for each of z,y,x"),
        ("in.npy out.zarr --factors 0,2,2", "factors must"),
        ("in.npy out.zarr --factors 1,2,0.5", "factors must"),
        ("in.npy out.zarr --factors 1,2,2/", "factors must"),
        ("in.npy out.zarr --factors 1,2,2/1,2,2/2,2,2", "levels must be at least 3"),
        ("in.npy out.zarr --chunks 2,4,4 --shards 2,6,8", "shards must be a multiple of the chunks"),
        ("in.npy out.zarr --shards 0,8,8", "shards must"),
        ("in.npy out.zarr --compression lzw", "compression must be one of blosc"),
        ("in.npy out.zarr --op mean", "did you mean avg?"),
        ("in.npy ftp://host/out.zarr", "a URL that starts with s3://"),
        ("in.npy out.tif --axes zyx", "a GeoTIFF holds rows, columns and bands"),
        ("in.npy out.zarr --factors c=2,x=2", "factors must"),
        ("in.npy out.zarr --factors x=2,x=3", "factors must"),
        ("in.npy out.zarr --factors y=2,x", "factors must"),
        ("in.npy out.zarr --factors 1,y=2,x=2", "factors must"),
        ("in.npy out.zarr --levels 0", "levels must"),
        ("in.npy out.zarr --levels 1000000", "levels must"),
        ("in.npy out.zarr --levels 5 --edge trim", "levels must"),
        ("in.npy out.zarr --op lp", "op must"),
        ("in.npy out.zarr --nodata -1", "nodata must"),
        ("in.npy out.zarr --output-dtype bfloat16", "output_dtype must"),
        ("in.npy out.zarr --axes yx", "axes must"),
        ("in.npy out.zarr --axes tcz", "axes must"),
        ("in.npy out.zarr --chunks 8,8", "chunks must"),
        ("in.npy out.zarr --threads 0", "threads must"),
        ("in.npy out.zarr --threads 2 --scheduler x", "not allowed with"),
        ("line.npy out.zarr", "2 to 5 axes"),
        ("empty.npy out.zarr", "none of them empty"),
        ("colour.npy out.zarr", "axes must be given"),
        ("short.npy out.zarr", "short.npy"),
        ("short.tif out.zarr", "short.tif"),
        ("notes.txt out.zarr", "notes.txt"),
        ("pipe out.zarr", "regular file"),
        ("folder out.zarr", "folder is a plain folder"),
        ("complex.zarr out.zarr", "holds complex128"),
        ("earth.zarr out.zarr", "axes must be given"),
        ("group.zarr out.zarr", "a group of ['inner']"),
        ("old.zarr out.zarr", "0.4 or 0.5"),
        ("invalid.zarr out.zarr", "not valid OME-Zarr: multiscales.datasets"),
        ("flat.zarr out.zarr", "describes 3 axes"),
        ("damaged.zarr out.zarr --chunks 4,8,8", "damaged.zarr cannot be read"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_nothing(pyramid, shell, small_tiles, line, words):
    source = line.split()[0]
    if source in BAD_INPUTS:
        BAD_INPUTS[source](source)
    before = sorted(os.listdir())
    status, printed, errors = shell(f"pyramid --factors 1,2,2 --levels 2 {line}")
    assert status in (1, 2) and words in errors
    assert (printed, errors.count("\n"), sorted(os.listdir())) == ("", 1, before)


def test_an_existing_store_is_left_alone(pyramid, shell):
    pyramid("in.npy --factors 1,2,2 --levels 1")
    status, _, errors = shell("pyramid out.ome.zarr out.ome.zarr --factors 2,2,2 --levels 2")
    assert status == 2 and "OUT must be new" in errors
    assert values() == model(VOLUME, (1, 2, 2), 1)


def test_a_store_that_appears_meanwhile_is_left_alone(pyramid, shell, monkeypatch):
    write = levels._write

    def racing(array, draft, block, block_info):
        assert not list(draft.root.rglob("zarr.json"))  # nothing in the draft can be opened yet
        os.makedirs("out.zarr/theirs", exist_ok=True)
        return write(array, draft, block, block_info)

    monkeypatch.setattr(levels, "_write", racing)
    assert shell("pyramid in.npy out.zarr --factors 1,2,2 --levels 1")[0] == 2
    assert (sorted(os.listdir()), os.listdir("out.zarr")) == (["in.npy", "out.zarr"], ["theirs"])


def test_a_full_disk_leaves_nothing(pyramid, shell, small_tiles, monkeypatch):
    count, write = itertools.count(), zarr.Array.__setitem__

    def filling(*arguments):
        if next(count) > 5:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(*arguments)

    monkeypatch.setattr(zarr.Array, "__setitem__", filling)
    status, _, errors = shell("pyramid in.npy out.zarr --factors 1,2,2 --levels 1 --chunks 4,8,8")
    assert (status, errors, os.listdir()) == (1, "poolhouse: error: out.zarr: No space left on device\n", ["in.npy"])


def test_a_pyramid_of_labels_is_not_averaged_unasked(shell):
    np.save("in.npy", VOLUME)
    shell("pyramid in.npy labels.zarr --factors 2,2,2 --levels 1 --op mode")
    assert "op is mode" in shell("pyramid labels.zarr again.zarr --factors 2,2,2 --levels 1")[2]
    assert "one dataset of" in shell("pyramid labels.zarr/0 out.zarr --factors 2,2,2 --levels 1")[2]


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("encoding", [{}, {"_FillValue": -9.5}, {"dtype": "i2", "_FillValue": -9999}])
def test_xarray_s_missing_cells_are_skipped(shell, zarr_format, encoding):
    cells = xarray.Dataset({"a": (("y", "x"), [[1, np.nan], [3, 5]])})
    cells.to_zarr("in.zarr", zarr_format=zarr_format, encoding={"a": encoding})
    assert shell("pyramid in.zarr/a out.ome.zarr --factors 2 --levels 1")[::2] == (0, "")
    assert values()[1] == [[3]]


@pytest.mark.parametrize("factors", ["2", "2,2", "2,2,1"])
def test_a_photograph_keeps_its_samples(shell, factors):
    Path("in.png").write_bytes(imagecodecs.png_encode(np.ones((6, 8, 3), np.uint8)))
    assert "c=3 y=3 x=4" in shell(f"pyramid in.png out.zarr --factors {factors} --levels 1")[1]
