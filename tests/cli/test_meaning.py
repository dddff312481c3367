"""What microscopy files, pictures and stores say of their cells is kept, or named in a note."""

import json
import os
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import xarray
import zarr
from PIL import Image, ImageCms, PngImagePlugin

import poolhouse
from tests.cli.images import spacing

from .test_pyramid import OMERO, VOLUME, model, multiscale_of, ome_of, placing, values, write_image
from .test_tiff import noise

pytestmark = [pytest.mark.usefixtures("shell"), pytest.mark.filterwarnings("ignore:Consolidated metadata")]

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RAMP = np.arange(256, dtype=np.uint8)
FIRE, GREEN = np.stack([RAMP, RAMP // 2, 255 - RAMP]), np.stack([RAMP * 0, RAMP, RAMP * 0])
SIGNED = {"cf": 0, "c0": -32768.0, "c1": 1.0, "vunit": "Gray Value"}


def imagej_of(name="out.tif"):
    return tifffile.TiffFile(name).imagej_metadata


def ome_image_of(name="out.ome.tif"):
    return tifffile.xml2dict(tifffile.TiffFile(name).ome_metadata)["OME"]["Image"]


def test_imagej_s_calibration_is_carried_or_applied(shell):
    tifffile.imwrite("in.tif", np.uint16([[32766, 32760], [32770, 32768]]), imagej=True, metadata=SIGNED)
    assert shell("downsample in.tif out.tif --factors 2") == (0, "", "")
    assert (tifffile.imread("out.tif").item(), imagej_of().items() >= SIGNED.items()) == (32766, True)
    for words, want in (
        ("out.npy", -2),
        ("out.ome.tif", -2),
        ("out.tif --op sum", -8),
        ("out.tif --output-dtype float32", -2),
    ):
        assert "calibration is applied" in shell(f"downsample in.tif {words} --factors 2")[2]
        assert (np.load if "npy" in words else tifffile.imread)(words.split()[0]).item() == want
    assert "cf" not in imagej_of()
    shell("pool in.tif out.tif --op avg --ksize 3 --padding SAME --strides 2 --count-include-pad")
    assert tifffile.imread("out.tif").item() == pytest.approx(-8 / 9)


@pytest.mark.parametrize(
    "curve", [{"cf": 1, "c0": 1.0, "c1": 2.0, "c2": 3.0, "vunit": "OD"}, SIGNED | {"zeroclip": True}]
)
def test_a_calibration_curve_stays_in_imagej_s_form(shell, curve):
    tifffile.imwrite("in.tif", noise((4, 4)), imagej=True, metadata=curve)
    assert shell("downsample in.tif out.tif --factors 2 --op max") == (0, "", "")
    assert imagej_of().items() >= curve.items()
    for words in (
        "downsample in.tif out.npy",
        "downsample in.tif out.tif --op sum",
        "pyramid in.tif p.zarr --levels 1",
    ):
        assert "--ignore calibration" in shell(f"{words} --factors 2")[2]


def test_imagej_s_luts_ranges_labels_and_origin(shell):
    stated = {"axes": "ZCYX", "mode": "composite", "Ranges": (1.0, 9.0, 2.0, 8.0), "Info": "5 µm\nlens", "fps": 7}
    more = {"LUTs": [FIRE, GREEN], "Labels": ["DAPI", "GFP"] * 4, "unit": "um", "xorigin": 8, "ROI": b"Iout"}
    tifffile.imwrite("in.tif", noise((4, 2, 6, 8)), imagej=True, resolution=(2, 2), metadata=stated | more)
    lost = "poolhouse: note: out.tif: it cannot hold the input's ImageJ ROI.\n"
    assert shell("downsample in.tif out.tif --factors z=2,y=2,x=2") == (0, "", lost)
    found = imagej_of()
    assert {key: found.get(key, "ZCYX") for key in stated} == stated
    assert (found["Labels"], found["xorigin"]) == (["DAPI", "GFP"] * 2, 4)
    np.testing.assert_array_equal(found["LUTs"], [FIRE, GREEN])
    assert "LUTs" in shell("pyramid in.tif out.ome.zarr --factors y=2,x=2 --levels 1")[2]
    gfp = ome_of()["omero"]["channels"][1]
    assert (gfp["label"], gfp["color"], gfp["window"]["start"], gfp["window"]["end"]) == ("GFP", "00FF00", 2, 8)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_smooth_colour_map_of_imagej_s_is_no_palette(shell, dtype):
    tifffile.imwrite("in.tif", np.array([[10, 50]] * 2, dtype), imagej=True, colormap=FIRE.astype("u2") * 256)
    assert shell("downsample in.tif out.tif --factors 2") == (0, "", "")
    assert tifffile.imread("out.tif").item() == 30
    np.testing.assert_array_equal(tifffile.TiffFile("out.tif").pages[0].colormap >> 8, FIRE)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_jagged_colour_map_means_labels(shell, dtype):
    lut = noise((3, 256), "uint8")
    tifffile.imwrite("in.tif", np.array([[10, 50], [10, 10]], dtype), imagej=True, colormap=lut.astype("u2") * 256)
    assert "op is mode" in shell("downsample in.tif out.tif --factors 2")[2]
    assert tifffile.imread("out.tif").item() == 10
    np.testing.assert_array_equal(tifffile.TiffFile("out.tif").pages[0].colormap >> 8, lut)


def test_a_store_shows_rgb_and_a_composite_in_their_colours(shell):
    tifffile.imwrite("rgb.tif", noise((6, 8, 3), "uint8"))
    tifffile.imwrite("composite.tif", noise((3, 6, 8)), imagej=True, metadata={"axes": "CYX", "mode": "composite"})
    for name in ("rgb", "composite"):
        assert shell(f"pyramid {name}.tif {name}.zarr --factors y=2,x=2 --levels 1")[::2] == (0, "")
        assert [one["color"] for one in ome_of(f"{name}.zarr")["omero"]["channels"]] == ["FF0000", "00FF00", "0000FF"]


def test_a_kymograph_keeps_its_two_units(shell):
    tifffile.imwrite("in.tif", noise((6, 8)), imagej=True, resolution=(2, 4), metadata={"unit": "um", "yunit": "ms"})
    assert shell("downsample in.tif out.tif --factors 2") == (0, "", "")
    assert spacing("out.tif") == {"Y": (0.5, "millisecond"), "X": (1, "micrometer")}
    assert "pixel size" in shell("downsample in.tif out.ome.tif --factors 2")[2]
    assert "PhysicalSizeY" not in ome_image_of()["Pixels"]


def test_a_stack_that_was_taken_downwards_gets_no_wrong_position(shell):
    stated = {"axes": "ZYX", "PhysicalSizeZ": 1.5, "Plane": {"PositionZ": [5, 3.5]}}
    tifffile.imwrite("in.ome.tif", noise((2, 6, 8)), metadata=stated)
    assert "input's position" in shell("pyramid in.ome.tif out.ome.zarr --factors y=2,x=2 --levels 1")[2]
    assert placing(0)[1] == [0, 0, 0]


@pytest.mark.parametrize("command", ["downsample --factors 2", "pool --op max --ksize 2"])
def test_a_file_of_several_images_is_not_replaced_by_one(shell, command):
    tifffile.imwrite("in.tif", noise((6, 8)))
    tifffile.imwrite("in.tif", noise((5, 7)), append=True)
    assert "holds more than this image" in shell(f"{command} in.tif ./in.tif --series 1")[2]
    assert len(tifffile.TiffFile("in.tif").series) == 2


def test_an_output_s_name_need_not_be_utf_8(shell):
    np.save("in.npy", VOLUME)
    name = os.fsdecode(b"\xb5m.zarr")
    assert shell(f"pyramid in.npy {name} --factors 1,2,2 --levels 1")[::2] == (0, "")
    assert values(name)[0] == VOLUME.tolist()


def write_ome(name="in.ome.tif"):
    places = {"PositionX": [100.5] * 8, "PositionY": [-2.0] * 8, "PositionZ": [10.0, 13.0, 16.0, 19.0] * 2}
    units = {"PositionXUnit": ["µm"] * 8, "PositionYUnit": ["mm"] * 8, "PositionZUnit": ["µm"] * 8}
    channels = {"Name": ["DAPI", "α-tubulin"], "Color": [65535, -16776961], "EmissionWavelength": [461, 600]}  # noqa: RUF001
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 3}
    stated = {
        "axes": "CZYX",
        "Name": "well B2",
        "Channel": channels,
        "Plane": places | units,
        "MapAnnotation": {"a": "b"},
    }
    tifffile.imwrite(name, noise((2, 4, 6, 8)), photometric="minisblack", metadata=stated | sizes)


def test_an_ome_tiff_keeps_its_channels_positions_and_annotations(shell):
    write_ome()
    assert shell("downsample in.ome.tif out.ome.tif --factors z=2,y=2,x=2") == (0, "", "")
    old, new = ome_image_of("in.ome.tif"), ome_image_of()
    assert (new["Name"], new["Pixels"]["Channel"]) == ("well B2", old["Pixels"]["Channel"])
    places = [[plane[f"Position{letter}"] for letter in "XYZ"] for plane in new["Pixels"]["Plane"]]
    assert (places, new["AnnotationRef"]) == ([[100.5, -2, 11.5], [100.5, -2, 17.5]] * 2, old["AnnotationRef"])
    np.testing.assert_array_equal(
        tifffile.imread("out.ome.tif"), poolhouse.downsample(noise((2, 4, 6, 8)), (1, 2, 2, 2))
    )


def test_an_ome_tiff_s_channels_and_position_reach_a_store_and_come_back(shell):
    write_ome()
    lost = "it cannot hold the input's OME StructuredAnnotations and OME channel settings.\n"
    assert shell("pyramid in.ome.tif out.ome.zarr --factors y=2,x=2 --levels 1")[2].endswith(lost)
    channels = [(one["label"], one["color"]) for one in ome_of()["omero"]["channels"]]
    assert (channels[0], multiscale_of()["name"]) == (("DAPI", "0000FF"), "well B2")
    assert placing(0)[1] == pytest.approx([0, 10, -2000, 100.5])
    assert shell("downsample out.ome.zarr out.ome.tif --factors z=2")[2].endswith("input's display ranges.\n")
    pixels = ome_image_of()["Pixels"]
    assert [one["Name"] for one in pixels["Channel"]] == [name for name, _ in channels]
    assert (pixels["PhysicalSizeZ"], pixels["Plane"][1]["PositionZ"]) == (6, 17.5)


def test_the_pixel_size_after_a_projection_or_a_sum(shell):
    write_ome()
    assert shell("downsample in.ome.tif out.ome.tif --factors z=4,x=2 --op max") == (0, "", "")
    assert [ome_image_of()["Pixels"][key] for key in ("SizeZ", "PhysicalSizeX", "PhysicalSizeY")] == [1, 1, 0.5]
    shell("downsample in.ome.tif out.tif --factors z=4,x=2 --op sum")
    assert tifffile.TiffFile("out.tif").pages[0].get_resolution("micrometer") == pytest.approx((1, 2))
    tifffile.imwrite("in.tif", noise((4, 6, 8)), imagej=True, resolution=(4, 4), metadata={"axes": "ZYX", "unit": "um"})
    assert "as ImageJ cannot hold uint64" in shell("downsample in.tif out.tif --factors 4,2,2 --op sum")[2]
    assert shell("downsample in.tif out.tif --factors 99,2,2 --op max") == (0, "", "")
    assert (imagej_of()["unit"], tifffile.TiffFile("out.tif").pages[0].resolution) == ("um", (2, 2))
    assert imagej_of()["spacing"] == 4


def test_the_pixel_size_of_a_slide(shell):
    description = "Aperio Image Library v12\r\n48x32 (16x16) RAW|AppMag = 20|MPP = 0.4990"
    tifffile.imwrite("in.svs", noise((32, 48, 3), "uint8"), tile=(16, 16), description=description, metadata=None)
    tifffile.imwrite("in.svs", noise((4, 6, 3), "uint8"), description=description, metadata=None, append="force")
    assert "Aperio metadata and thumbnail image" in shell("downsample in.svs out.tif --factors 2")[2]
    assert spacing("out.tif") == dict.fromkeys("YX", (0.998, "micrometer"))
    assert not tifffile.TiffFile("out.tif").is_svs


def test_the_pixel_size_of_a_micro_manager_file(shell):
    tag = (51123, "s", 0, json.dumps({"PixelSizeUm": 0.65}), False)
    tifffile.imwrite("in.tif", noise((6, 8)), imagej=True, extratags=[tag])
    assert "Micro-Manager metadata" in shell("downsample in.tif out.tif --factors 2")[2]
    assert (imagej_of()["unit"], tifffile.TiffFile("out.tif").pages[0].resolution) == (
        "um",
        pytest.approx((1 / 1.3,) * 2),
    )


@pytest.mark.parametrize("main", ["0.ome.tif", "set.companion.ome"])
def test_every_file_of_an_ome_tiff_dataset_gives_all_of_it(shell, main):
    x, start = noise((5, 6, 8)), '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">'
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(5)
    )
    sizes = 'DimensionOrder="XYZCT" Type="uint16" SizeX="8" SizeY="6" SizeZ="5" SizeC="1" SizeT="1"'
    whole = f'{start.format(main[0])}<Image ID="Image:0"><Pixels ID="Pixels:0" {sizes}>{planes}</Pixels></Image></OME>'
    Path(main).write_text(whole)
    for z, plane in enumerate(x):
        pointer = f'{start.format(z)}<BinaryOnly MetadataFile="{main}" UUID="urn:uuid:{main[0]}"/></OME>'
        tifffile.imwrite(f"{z}.ome.tif", plane, description=whole if main[0] == str(z) else pointer, metadata=None)
    for z in (0, 3):
        assert shell(f"downsample {z}.ome.tif out.tif --factors 1,1,1") == (0, "", "")
        np.testing.assert_array_equal(tifffile.imread("out.tif"), x)
    assert shell("pyramid 3.ome.tif out.ome.zarr --factors 1,2,2 --levels 1 --chunks 1,2,2")[0] == 0
    assert values()[0] == x.tolist()
    before = Path("0.ome.tif").read_bytes()
    for source in ("0.ome.tif", "3.ome.tif"):
        assert "other files depend on it" in shell(f"downsample {source} 0.ome.tif --factors 1,2,2")[2]
    assert Path("0.ome.tif").read_bytes() == before
    Path("stray.ome.tif").write_bytes(Path("3.ome.tif").read_bytes())
    assert "does not list it" in shell("downsample stray.ome.tif out.tif --factors 1,2,2")[2]
    for missing, words in (("4.ome.tif", "4.ome.tif"), (main, "is missing")):
        os.remove(missing)
        status, _, errors = shell("downsample 3.ome.tif out.tif --factors 1,1,1")
        assert (status, words in errors) == (2, True)


@pytest.mark.parametrize("source", ["in.png", "in.jpg", "in.tif"])
@pytest.mark.parametrize("output", ["out.png", "out.jpg", "out.tif"])
def test_an_icc_profile_and_a_resolution_go_from_any_picture_to_any(shell, source, output):
    Image.fromarray(noise((6, 8, 3), "uint8")).save(source, icc_profile=PROFILE, dpi=(600, 300))
    assert shell(f"downsample {source} {output} --factors 2") == (0, "", "")
    info = Image.open(output).info
    assert (info["icc_profile"], tuple(map(float, info["dpi"]))) == (PROFILE, pytest.approx((300, 150), 1e-3))


def test_a_png_of_16_bits_keeps_its_text_and_gamma(shell):
    info = PngImagePlugin.PngInfo()
    info.add_text("Title", "été")
    info.add(b"gAMA", struct.pack(">I", 100_000))
    Image.fromarray(noise((6, 8))).save("in.png", pnginfo=info)
    data = Path("in.png").read_bytes()
    with open("in.png", "wb") as file:  # as ImageMagick puts it: after the pixels
        file.write(data[:-12])
        PngImagePlugin.putchunk(file, b"tEXt", b"date:create\0today")
        file.write(data[-12:])
    assert shell("downsample in.png out.png --factors 2") == (0, "", "")
    assert Image.open("out.png").info == {"Title": "été", "gamma": 1, "date:create": "today"}
    assert imagecodecs.imread("out.png").dtype == np.uint16


def test_what_is_not_read_is_named(shell):
    exif = Image.Exif()
    exif[0x010F] = "a camera"
    Image.fromarray(noise((6, 8), "uint8")).save("in.jpg", exif=exif)
    assert "EXIF metadata" in shell("downsample in.jpg out.jpg --factors 2")[2]
    tags = [(315, "s", 0, "an artist"), (65001, "H", 1, 7)]
    tifffile.imwrite("in.tif", noise((6, 8)), description="a scan", extratags=tags, metadata={"run": [1, 2]})
    assert shell("downsample in.tif out.tif --factors 2")[2].endswith("cannot hold the input's TIFF tag 65001.\n")
    file = tifffile.TiffFile("out.tif")
    kept = file.pages[0].description, file.pages[0].tags[315].value, file.shaped_metadata[0]["run"]
    assert kept == ("a scan", "an artist", [1, 2])


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_label_images_get_mode_pyramids_beside_their_image(shell, version):
    x, labels = VOLUME[:1], np.where(VOLUME[:1] % 3, 10, 50).astype(np.uint8)
    write_image("in.zarr", x, version, {"name": "embryo"}, omero=OMERO)
    listed = {"labels": ["cells", "deep/nuclei"]}
    group = {"attributes": listed, "zarr_format": 2} if version == "0.4" else {"attributes": {"ome": listed}}
    zarr.create_group("in.zarr/labels", **group).create_group("deep")
    colours = {"colors": [{"label-value": 10, "rgba": [1, 2, 3, 4]}]}
    write_image("in.zarr/labels/cells", labels, version)
    write_image("in.zarr/labels/deep/nuclei", labels, version, **{"image-label": colours})
    want = model(labels, (1, 2, 2), 2, "mode")

    assert shell("pyramid in.zarr out.ome.zarr --factors 1,2,2 --levels 2")[::2] == (0, "")
    assert (multiscale_of()["name"], values()) == ("embryo", model(x, (1, 2, 2), 2))
    assert ome_of("out.ome.zarr/labels")["labels"] == listed["labels"]
    assert [values(f"out.ome.zarr/labels/{name}") for name in listed["labels"]] == [want, want]
    assert ome_of("out.ome.zarr/labels/deep/nuclei")["image-label"] == colours | {"source": {"image": "../../../"}}
    assert shell("pyramid in.zarr turned.zarr --axes cxy --factors 1,2,2 --levels 1")[0] == 0
    assert values("turned.zarr/labels/cells")[0] == labels.swapaxes(1, 2).tolist()
    assert "label image cells" in shell("downsample in.zarr out.tif --factors 1,2,2")[2]

    for source in ("in.zarr/labels/cells", "in.zarr/labels/cells/full"):
        assert "op is mode" in shell(f"downsample {source} out.npy --factors 1,2,2")[2]
        assert np.load("out.npy").tolist() == want[1]
    shell("downsample in.zarr/labels/cells out.tif --factors 1,2,2")
    assert "op is mode" in shell("downsample out.tif out.npy --factors 1,2,2")[2]
    os.rename("in.zarr/labels/cells", "elsewhere")
    assert "lists the label image 'cells'" in shell("pyramid in.zarr again.zarr --factors 1,2,2 --levels 1")[2]


@pytest.mark.parametrize("source", ["in.png", "in.tif", "in.zarr", "in.npy --axes yxc"])
@pytest.mark.parametrize("factors", ["c=1,y=2,x=2", "Y=2,X=2", "2,2", "2"])
def test_every_command_takes_the_same_inputs_and_factors(shell, source, factors):
    np.save("in.npy", x := noise((6, 8, 3), "uint8"))
    Image.fromarray(x).save("in.png")
    tifffile.imwrite("in.tif", x)
    zarr.create_array("in.zarr", data=x, chunks=(3, 3, 1), dimension_names=["y", "x", "band"])
    name, _, flags = source.partition(" ")
    assert shell(f"downsample {name} out.npy --factors {factors} {flags}") == (0, "", "")
    assert shell(f"pyramid {name} out.ome.zarr --factors {factors} --levels 1 {flags}")[::2] == (0, "")
    assert shell(f"pool {name} pooled.npy --op avg --ksize 2 {flags}")[0] == 0
    want = poolhouse.downsample(x, (2, 2, 1)).tolist()
    assert [np.load("out.npy").tolist(), np.load("pooled.npy").tolist()] == [want, want]
    assert np.transpose(values()[1], (1, 2, 0)).tolist() == want


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "i2", "_FillValue": 0},
        {"dtype": "i2", "missing_value": -1, "_FillValue": None},
        {"dtype": "i1", "_Unsigned": "true", "_FillValue": np.int8(-1)},
        {"dtype": "i2", "scale_factor": 0.5, "add_offset": 100.0, "_FillValue": -9999},
    ],
)
def test_a_zarr_array_means_what_it_does_to_xarray(shell, zarr_format, encoding):
    cells = xarray.DataArray([[100, np.nan, np.nan], [200, 150, np.nan]], dims=("lat", "lon"), name="a")
    cells.encoding = {key: value for key, value in encoding.items() if value is not None}
    cells.to_zarr("in.zarr", zarr_format=zarr_format)
    np.testing.assert_array_equal(xarray.open_zarr("in.zarr").a, cells)
    for op, want in (("avg", 150), ("sum", 450)):
        assert shell(f"downsample in.zarr/a out.npy --factors lat=2,lon=2 --op {op} --output-dtype float32")[0] == 0
        assert np.load("out.npy")[0, 0] == want
    shell("pyramid in.zarr/a out.ome.zarr --factors 2 --levels 1 --axes yx")
    np.testing.assert_array_equal(
        xarray.open_zarr("out.ome.zarr", drop_variables="0", consolidated=False)["1"], [[150, np.nan]]
    )
