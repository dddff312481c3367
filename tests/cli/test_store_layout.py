"""The shards, codec and levels of a store, and the groups and folders that are no image."""

import os
from pathlib import Path

import numpy as np
import pytest
import zarr

import poolhouse
from poolhouse._files.staging import staged_folder

from .test_pyramid import VOLUME, arrays, model, multiscale_of, placing, pyramid, small_tiles, values, write_image  # noqa: F401 - fixtures

pytestmark = pytest.mark.usefixtures("shell", "small_tiles")


@pytest.mark.parametrize(
    ("source", "words", "chunks", "shards"),
    [
        ("in.npy", "--chunks 2,4,4 --shards 4,8,16", (2, 4, 4), (4, 8, 16)),
        ("in.npy", "--shards z=3,y=10,x=99", (3, 10, 26), (3, 10, 26)),
        ("in.zarr", "", (1, 3, 5), (2, 9, 10)),
        ("in.zarr", "--chunks 2,4,4", (2, 4, 4), (2, 12, 12)),
        ("in.zarr", "--shards none", (1, 3, 5), None),
    ],
)
def test_shards(pyramid, source, words, chunks, shards):  # noqa: F811
    zarr.create_array("in.zarr", data=VOLUME, chunks=(1, 3, 5), shards=(2, 9, 10))
    pyramid(f"{source} --factors 2,2,2 --levels 3 {words}")
    assert (arrays()[0].chunks, arrays()[0].shards, values()) == (chunks, shards, model(VOLUME, (2, 2, 2), 3))
    assert all(bool(array.shards) == bool(shards) for array in arrays())


@pytest.mark.parametrize(
    ("codec", "stored"), [("lz4", "lz4"), ("zstd", "ZstdCodec"), ("GZIP", "GzipCodec"), ("none", "()")]
)
def test_codecs(pyramid, codec, stored):  # noqa: F811
    pyramid(f"in.npy --factors 1,2,2 --levels 1 --compression {codec}")
    assert values() == model(VOLUME, (1, 2, 2), 1) and all(stored in str(one.compressors) for one in arrays())


def test_factors_for_each_level_and_where_it_stops(pyramid):  # noqa: F811
    pyramid("in.npy --factors y=2,x=2/2,2,2 --chunks 2,4,4")
    assert [array.shape for array in arrays()] == [(7, 21, 26), (7, 11, 13), (4, 6, 7), (2, 3, 4)]
    assert values()[3] == model(VOLUME, (4, 8, 8), 1)[1]
    assert placing(3) == ([4, 8, 8], [1.5, 3.5, 3.5])
    again = poolhouse.pyramid(VOLUME, **multiscale_of()["metadata"]["kwargs"])
    assert [level.tolist() for level in again] == values()[1:]


def test_an_axis_that_is_kept_need_not_fit_a_chunk(pyramid):  # noqa: F811
    pyramid("in.npy --factors 1,2,2 --chunks 1,8,8")
    assert arrays()[-1].shape == (7, 6, 7)


def test_fractional_factors(pyramid):  # noqa: F811
    pyramid("in.npy --factors 1,2,2/1.5,1.5,1 --levels 3 --chunks 2,4,4")
    assert values()[3] == poolhouse.downsample(VOLUME, (2.25, 4.5, 2)).tolist()
    assert placing(3)[0] == [2.25, 4.5, 2]


@pytest.mark.parametrize(
    ("shape", "factors", "shapes"),
    [((3, 4), "2", [(3, 4), (2, 2), (1, 1)]), ((1, 1), "2", [(1, 1)]), ((1, 4), "2,1/1,2", [(1, 4), (1, 2), (1, 1)])],
)
def test_no_level_is_written_twice(shell, shape, factors, shapes):
    np.save("in.npy", np.ones(shape))
    status, _, errors = shell(f"pyramid in.npy out.ome.zarr --factors {factors} --levels 6")
    assert (status, "the same size as the last" in errors, [array.shape for array in arrays()]) == (0, True, shapes)


def plate(version):
    def group(path, **attributes):
        wrapped = attributes if version == "0.4" else {"ome": attributes | {"version": version}}
        zarr.create_group(path, zarr_format=2 if version == "0.4" else 3, attributes=wrapped)

    group("plate.zarr", plate={"wells": [{"path": "B/3"}]})
    group("plate.zarr/B/3", well={"images": [{"path": "0"}]})
    group("raw.zarr", **{"bioformats2raw.layout": 3})
    group("raw.zarr/OME")
    for path in ("plate.zarr/B/3/0", "raw.zarr/0", "raw.zarr/1", "folder/scan.zarr"):
        write_image(path, VOLUME[:1], version)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize(
    ("given", "instead"),
    [
        ("plate.zarr", "plate.zarr/B/3/0"),
        ("plate.zarr/B/3", "plate.zarr/B/3/0"),
        ("raw.zarr", "raw.zarr/0"),
        ("folder", "folder/scan.zarr"),
        ("folder/scan.zarr/METADATA", "folder/scan.zarr"),
    ],
)
def test_what_holds_images_names_one(shell, version, given, instead):
    plate(version)
    given = given.replace("METADATA", ".zattrs" if version == "0.4" else "zarr.json")
    status, _, errors = shell(f"pyramid {given} out.zarr --factors 1,2,2")
    assert status == 2 and errors.endswith(f" {instead}.\n"), errors
    assert shell(f"pyramid {instead} out.zarr --factors 1,2,2")[0] == 0


def test_a_dead_run_s_draft_is_pointed_out_and_a_live_one_s_is_not(shell):
    np.save("in.npy", VOLUME)
    with staged_folder(Path("other"), lambda path: None):
        assert shell("pyramid in.npy a.zarr --factors 1,2,2")[::2] == (0, "")
    os.mkdir(".poolhouse-0123456789ab.part")
    for command in ("pyramid in.npy b.zarr", "downsample in.npy b.npy"):
        status, _, errors = shell(f"{command} --factors 1,2,2")
        assert (status, ".poolhouse-0123456789ab.part is the draft of a run that was killed" in errors) == (0, True)
