import json

import numpy as np
import pytest
import tifffile
from PIL import Image

import poolhouse
from tests.cli.images import opened, spacing

from .test_tiff import assert_holds, nodata_tag, noise

HOLES = np.array([[1, -9999, -9999], [3, 5, -9999]], np.int16)


@pytest.mark.parametrize("op", ["avg", "sum", "max", "min", "mode", "median"])
@pytest.mark.parametrize("edge", ["partial", "trim"])
def test_the_librarys_answer(shell, op, edge):
    np.save("in.npy", (x := noise((2, 3, 5, 7), "uint32") % 5).astype(">u4"))
    assert shell(f"downsample in.npy out.tif --factors 1,2,2,3 --op {op} --edge {edge} --threads 2") == (0, "", "")
    assert_holds("out.tif", poolhouse.downsample(x, [1, 2, 2, 3], op=op, edge=edge), "IIYX")


@pytest.mark.parametrize(
    ("factors", "want"), [("2", [2, 2, 1]), ("2,3", [2, 3, 1]), ("2,3,3", [2, 3, 3]), ("X=4", [1, 4, 1])]
)
def test_a_photograph_keeps_its_samples(shell, factors, want):
    Image.fromarray(x := noise((6, 8, 3), "uint8")).save("in.png")
    assert shell(f"downsample in.png out.npy --factors {factors}") == (0, "", "")
    np.testing.assert_array_equal(np.load("out.npy"), poolhouse.downsample(x, want), strict=True)


@pytest.mark.parametrize("depth", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um", "spacing": 3, "finterval": 5}},
        {
            "ome": True,
            "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 3, "TimeIncrement": 5},
        },
    ],
)
def test_a_stack_keeps_its_axes_and_its_size_in_the_world(shell, options, depth):
    x = noise((2, 4, 3, 6, 8))
    tifffile.imwrite("in.tif", x, **options | {"metadata": options["metadata"] | {"axes": "TZCYX"}})
    assert shell(f"downsample in.tif out.tif --factors z={depth},y=2,x=4") == (0, "", "")
    assert_holds("out.tif", poolhouse.downsample(x, [1, depth, 1, 2, 4]), "TZCYX")
    sizes = {"Z": (3 * depth, "micrometer"), "Y": (0.5, "micrometer"), "X": (1, "micrometer"), "T": (5, "second")}
    assert spacing("out.tif") == sizes
    assert tifffile.TiffFile("out.tif").series[0].kind in options


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}])
@pytest.mark.parametrize("factors", [[2, 1, 1], [1, 6, 1], [1, 1, 8]])
def test_an_axis_that_shrinks_to_one_cell_reads_back(shell, options, factors):
    tifffile.imwrite("in.tif", x := noise((2, 6, 8)), **options)
    assert shell(f"downsample in.tif out.tif --factors {','.join(map(str, factors))}") == (0, "", "")
    np.testing.assert_array_equal(opened("out.tif").read(), poolhouse.downsample(x, factors), strict=True)


def test_a_scan_keeps_its_size_on_paper(shell):
    Image.fromarray(noise((6, 8), "uint8")).save("in.tif", dpi=(600, 300))
    shell("downsample in.tif out.tif --factors 3,2")
    assert Image.open("out.tif").info["dpi"] == (300, 100)


@pytest.mark.parametrize("shape", [(6, 8), (6, 8, 3), (6, 8, 1), (2, 6, 8)])
def test_a_mask_reads_back_equal(shell, shape):
    np.save("in.npy", x := noise(shape, "bool"))
    assert shell(f"downsample in.npy out.tif --op mode --factors {','.join('1' * len(shape))}") == (0, "", "")
    np.testing.assert_array_equal(opened("out.tif").read(), x, strict=True)


@pytest.mark.parametrize(
    ("words", "want", "tag"),
    [
        ("downsample --factors 2", [[3, -9999]], -9999),
        ("downsample --factors 2 --min-valid 4", [[-9999, -9999]], -9999),
        ("downsample --factors 2 --nodata 1", [[-3330, -9999]], 1),
        ("downsample --factors 2 --nodata none", [[-2498, -9999]], None),
        ("pool --op min --ksize 2", [[1]], -9999),
        ("pool --op sum --ksize 2", [[9]], -9999),
        ("pool --op min --ksize 2 --nodata -9999", [[1]], -9999),
        ("pool --op min --ksize 2 --nodata none", [[-9999]], None),
    ],
)
def test_the_nodata_tag(shell, words, want, tag):
    tifffile.imwrite("in.tif", HOLES, extratags=nodata_tag("-9999"))
    assert shell(f"{words} in.tif out.tif") == (0, "", "")
    assert (tifffile.imread("out.tif").tolist(), opened("out.tif").meaning.nodata) == (want, tag)


def test_explain_skips_missing_cells_as_pool_does_and_compare_says_that_it_does_not(shell):
    tifffile.imwrite("in.tif", HOLES, extratags=nodata_tag("-9999"))
    assert json.loads(shell("explain in.tif --op min --ksize 2 --index 0,0")[1])["value"] == 1
    status, _, errors = shell("compare in.tif --op min --ksize 2")
    assert (status, "stored values are used, without its nodata value" in errors) == (0, True)


def test_a_layer_that_takes_no_nodata_is_refused_only_if_a_cell_is_missing(shell):
    tifffile.imwrite("in.tif", HOLES, extratags=nodata_tag("-9999"))
    assert "--nodata none turns it off" in shell("pool in.tif out.npz --op max --ksize 2 --return-indices")[2]
    tifffile.imwrite("in.tif", abs(HOLES), extratags=nodata_tag("-9999"))
    assert shell("pool in.tif out.npz --op min --ksize 2 --return-indices") == (0, "", "")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("in.tif out.tif", "factors is required"),
        ("in.tif out.tif --factors 2", "each of z,y,x"),
        ("in.tif out.tif --factors c=2", "each of z,y,x"),
        ("in.tif out.tif --factors y=2,y=3", "each of z,y,x"),
        ("in.tif out.tif --factors y=2,2", "each of z,y,x"),
        ("in.tif out.tif --factors y=0", "factors must be"),
        ("in.tif out.tif --factors y=2 --ignore colour", "ignore must be among"),
        ("in.tif out.tif --ksize 2", "did you mean factors"),
        ("in.tif out.tif --factors y=2 --op lp", "op must be"),
        ("in.tif out.tif --factors y=2 --threads 0", "threads must be"),
        ("in.tif out.tif --factors y=2 --output-dtype uint8", "--nodata none turns it off"),
        ("in.tif out.tif --factors y=9 --edge trim", "which no TIFF holds"),
        ("in.tif out.png --factors y=2", "OUT must be .npy or .tif"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_nothing(shell, tmp_path, words, cause):
    np.save("in.npy", x := noise((2, 6, 8), "int16"))
    tifffile.imwrite("in.tif", x, metadata={"axes": "ZYX"}, extratags=nodata_tag("-9999"))
    status, _, errors = shell(f"downsample {words}")
    assert (status, errors.count("\n"), len(list(tmp_path.iterdir()))) == (2, 1, 2)
    assert cause in errors


@pytest.mark.parametrize("command", ["downsample in.png out.png --factors 2", "pool in.png out.png --ksize 2"])
def test_the_mode_of_a_palette_is_one_of_its_labels(shell, command):
    image = Image.fromarray(np.uint8([[1, 1, 0, 0], [2, 3, 0, 3]]))
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 0, 0, 128])
    image.save("in.png", transparency=0)
    assert "indices" in shell(f"{command} --op MODE")[2]
    assert np.asarray(Image.open("out.png")).tolist() == [[1, 0]]
    assert np.asarray(Image.open("out.png").convert("RGBA")).tolist() == [[[128, 0, 0, 255], [0, 0, 0, 0]]]
    image.save("in.png")
    shell(f"{command} --op mode")
    assert np.asarray(Image.open("out.png").convert("RGBA")).tolist() == [[[128, 0, 0, 255], [0, 0, 0, 255]]]
    image.convert("RGB").save("in.png")
    assert "new colour" in shell(f"{command} --op mode")[2]


def test_a_narrow_volume_is_no_picture(shell):
    np.save("in.npy", x := noise((5, 8, 8), "uint8"))
    shell("downsample in.npy out.tif --factors 1,2,2")
    assert_holds("out.tif", poolhouse.downsample(x, [1, 2, 2]), "IYX")
    assert "for a stack" in shell("downsample in.npy out.png --factors 1,2,2")[2]


def test_an_output_that_is_named_ome_is_so_or_says_why_not(shell):
    tifffile.imwrite("in.tif", noise((2, 6, 8)), imagej=True, metadata={"axes": "ZYX"})
    assert shell("downsample in.tif out.OME.tif --factors y=2,x=2") == (0, "", "")
    assert tifffile.TiffFile("out.OME.tif").is_ome
    assert "plain TIFF" in shell("downsample in.tif out.ome.tif --factors z=2 --op sum")[2]


def test_a_nodata_tag_that_no_cell_can_have_gets_a_note(shell):
    tifffile.imwrite("in.tif", np.ones((2, 2), "u1"), extratags=nodata_tag("-9999"))
    assert "is ignored" in shell("downsample in.tif out.npy --factors 2")[2]


def test_a_nodata_tag_of_six_digits_stands_for_the_end_of_the_range(shell):
    tifffile.imwrite("in.tif", np.float32([[np.finfo("f4").min, 3]]), extratags=nodata_tag("-3.40282e+38"))
    shell("downsample in.tif out.npy --factors 2")
    assert np.load("out.npy").tolist() == [[3]]


def test_a_negative_infinity_is_a_value(shell):
    np.save("in.npy", [-np.inf, 3])
    shell("downsample in.npy out.npy --factors 2 --nodata -inf")
    assert np.load("out.npy").tolist() == [3]
