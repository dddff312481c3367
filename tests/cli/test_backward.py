import json
import os
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import rasterio
import tifffile

import poolhouse
from tests.cases import assert_same

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(1, 5, (2, 6, 8, 3)).astype(np.float32)
MAX, FLAGS = {"op": "max", "ksize": 2}, "--op max --ksize 2"
Y, INDICES = poolhouse.pool(X, return_indices=True, **MAX)
GIVEN = RANDOM.normal(size=Y.shape).astype(np.float32)
GRADIENT, UNPOOLED = poolhouse.gradient(X, GIVEN, **MAX), poolhouse.unpool(Y, INDICES, **MAX)
PLACE = rasterio.Affine(10, 0, 500, 0, -10, 900)


@pytest.fixture(autouse=True)
def files(shell):
    for name, array in {"x": X, "g": GIVEN, "y": Y, "i": INDICES}.items():
        np.save(name, array)
    np.savez_compressed("both.npz", input=X, output_gradient=GIVEN)
    np.savez("pooled.npz", output=Y, indices=INDICES)


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.sweep)])
def url(request):
    return f"--url {request.getfixturevalue('server').url}" if request.param else ""


def raster(name, cells, mask=None, scale=1, **profile):
    (height, width), kind = cells.shape, cells.dtype.name
    with rasterio.open(name, "w", "GTiff", width, height, 1, "EPSG:32633", PLACE, kind, **profile) as file:
        file.write(cells, 1)
        file.scales = [scale]
        if mask is not None:
            file.write_mask(mask)


def test_the_inputs_come_in_two_files_or_in_one(shell, url):
    assert shell(f"pool x.npy made.npz {FLAGS} --return-indices")[0] == 0
    for line, want in [
        (f"gradient x.npy g.npy out.npy {FLAGS}", GRADIENT),
        (f"gradient both.npz out.npy {FLAGS}", GRADIENT),
        (f"gradient x.npy g.npy {FLAGS} out.npy", GRADIENT),
        ("unpool y.npy --ksize 2 i.npy out.npy --output-shape 6,8", UNPOOLED),
        ("unpool made.npz out.npy --ksize 2", UNPOOLED),
        ("unpool g.npy made.npz out.npy --ksize 2", poolhouse.unpool(GIVEN, INDICES, **MAX)),
    ]:
        assert shell(f"{line} {url}") == (0, "", "")
        assert_same(np.load("out.npy"), want)


def test_bfloat16_one_axis_and_a_pipe(shell):
    np.save("b.npy", np.array([1, 2, 9, 3, 4], ml_dtypes.bfloat16))
    layer = "--op max --ksize 2 --data-format W --dtype bfloat16"
    assert shell(f"pool b.npy p.npz {layer} --return-indices")[0] == 0
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[Path("p.npz").read_bytes()], daemon=True).start()
    assert shell(f"unpool pipe out.npy {layer} --output-shape [5]") == (0, "", "")
    assert np.load("out.npy").view(ml_dtypes.bfloat16).tolist() == [0, 2, 9, 0, 0]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("unpool y.npy i.npy", "INDICES is required"),
        ("unpool pooled.npz i.npy x.npy", "INDICES must be left out"),
        ("unpool both.npz x.npy", "both.npz: it must hold output and indices"),
        ("gradient pooled.npz g.npy x.npy", "it must hold input and output_gradient"),
        ("gradient x.npy pooled.npz x.npy", "it must hold input and output_gradient"),
        ("gradient x.npy x.npy x.npy", "output_gradient must be of the shape"),
        ("gradient both.npz x.npy --max-image-bytes 100", "over the limit of 100"),
        ("gradient both.npz x.npy --dtype float16", "dtype must be unset"),
        ("gradient cut.npz x.npy", "not a readable .npz"),
        ("unpool y.npy far.npy x.npy", "at position [1, 2, 3, 0]"),
        ("unpool y.npy g.npy x.npy", "integer type"),
    ],
)
def test_a_refusal_changes_no_file(shell, line, words):
    Path("cut.npz").write_bytes(Path("both.npz").read_bytes()[:-30])
    far = INDICES.copy()
    far[1, 2, 3, 0] = X[0].size
    np.save("far.npy", far)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, error = shell(f"{line} {FLAGS}")
    assert status == 2 and words in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_stack_keeps_the_order_of_its_axes(shell, url):
    stack, layer = X.transpose(0, 3, 1, 2), {"op": "max", "ksize": [1, 2, 2], "data_format": "CDHW"}
    y, indices = poolhouse.pool(stack.swapaxes(0, 1), return_indices=True, output_format="DCHW", **layer)
    for name, cells in (("x.tif", stack), ("y.tif", y)):
        tifffile.imwrite(name, cells, imagej=True, metadata={"axes": "ZCYX"})
    np.save("i.npy", indices)
    for line, function, tensors in [
        ("gradient x.tif y.tif", poolhouse.gradient, (stack.swapaxes(0, 1), y)),
        ("unpool y.tif i.npy", poolhouse.unpool, (y, indices)),
    ]:
        status, _, notes = shell(f"{line} out.tif --op max --ksize 1,2,2 {url}")
        assert status == 0 and "ZCYX, are taken as CDHW" in notes
        assert_same(tifffile.imread("out.tif"), function(*tensors, output_format="DCHW", **layer).swapaxes(0, 1))


def test_a_second_image_is_turned_by_the_names_of_its_axes(shell):
    x, given = X[0, :, :6].transpose(2, 0, 1), GIVEN[0, :, :3]
    np.save("x.npy", x)
    tifffile.imwrite("g.tif", given, photometric="rgb")
    line = f"gradient x.npy g.tif out.npy {FLAGS} --data-format CHW"
    assert "YXS, are transposed to CHW" in shell(line)[2]
    assert_same(np.load("out.npy"), poolhouse.gradient(x, given.transpose(2, 0, 1), data_format="CHW", **MAX))
    assert shell(f"{line} --output-format WHC")[0] == 0
    assert_same(np.load("out.npy"), poolhouse.gradient(x, given.transpose(2, 1, 0), data_format="CHW", **MAX))


def test_a_raster_goes_back_to_its_place(shell):
    raster("x.tif", X[0, ..., 0])
    layer = "--op max --ksize 3 --strides 2 --explicit-paddings 1"
    assert shell(f"pool x.tif y.tif {layer}")[0] == shell(f"pool x.tif y.npz {layer} --return-indices")[0] == 0
    for line in ("unpool y.tif y.npz out.tif --output-shape 6,8", "gradient x.tif y.tif out.tif"):
        assert shell(f"{line} {layer}")[0] == 0
        with rasterio.open("out.tif") as file:
            assert (file.transform, file.shape) == (PLACE, (6, 8))
    assert "cannot hold the input's georeferencing" in shell(f"gradient x.tif y.tif out.npy {layer}")[2]


@pytest.mark.parametrize("side", [0, 1])
def test_missing_cells_are_refused_and_a_calibration_is_applied(shell, side):
    tensors = [X[0, ..., 0], Y[0, ..., 0]]
    np.save("other.npy", tensors[1 - side])
    line = f"gradient {['in.tif other.npy', 'other.npy in.tif'][side]} out.npy {FLAGS} --data-format HW"
    for profile, refusal, remedy in [
        ({"nodata": 4}, "its nodata value, 4", "--nodata none"),
        ({"mask": tensors[side] != 4}, "masked cells", "--ignore mask"),
    ]:
        raster("in.tif", tensors[side], **profile)
        status, _, error = shell(line)
        assert status == 2 and refusal in error and remedy in error
        assert shell(f"{line} {remedy}")[0] == 0
    raster("in.tif", tensors[side], scale=-2, nodata=9)
    notes, tensors[side] = shell(line)[2], tensors[side] * -2
    assert all(words in notes for words in ("no cell is missing", "calibration is applied", "georeferencing"))
    assert np.array_equal(np.load("out.npy"), poolhouse.gradient(*tensors, data_format="HW", **MAX))


def test_explain_and_translate_print_the_librarys_answers(shell, url):
    line = f"explain both.npz --output-gradient both.npz --index 1,2,3,0 {FLAGS} {url}"
    want = poolhouse.explain(X, output_gradient=GIVEN, index=[1, 2, 3, 0], **MAX)
    assert json.loads(shell(line)[1]) == want
    line = f"translate --shape 2,3,4,3 --to onnx --output-shape 7,8 {FLAGS} {url}"
    want = poolhouse.translate(Y.shape, to="onnx", unpool=True, output_shape=[7, 8], **MAX)
    assert json.loads(shell(f"{line} --unpool")[1]) == want
    assert shell(line)[0] == 2


def test_compare_judges_a_backward_kernel(shell, url):
    last_of_ties = poolhouse.gradient(X[:, ::-1, ::-1], GIVEN[:, ::-1, ::-1], **MAX)[:, ::-1, ::-1]
    for inputs, right, wrong, noun, cause in [
        ("x.npy --output-gradient g.npy", GRADIENT, last_of_ties, "gradient", "tie rule"),
        ("y.npy --indices pooled.npz --output-shape 6,8", UNPOOLED, UNPOOLED[::-1], "unpooling", "FAIL"),
    ]:
        line = f"compare {inputs} --expected dump.bin {FLAGS} --text --check {url}"
        right.tofile("dump.bin")
        status, text, _ = shell(line)
        assert status == 0 and text.startswith(f"PASS: this is the {noun} of tensorflow.")
        wrong.tofile("dump.bin")
        status, text, _ = shell(line)
        assert status == 1 and text.startswith("FAIL against tensorflow") and cause in text


def test_indices_that_another_dialect_refuses_are_a_difference(shell):
    status, text, _ = shell("compare y.npy --indices i.npy --ksize 2 --dialects tensorflow,pytorch --text --check")
    assert status == 1 and "pytorch refuses" in text


def test_the_dump_of_a_stack_lies_as_the_stack_does(shell):
    tifffile.imwrite("x.tif", X.transpose(0, 3, 1, 2), imagej=True, metadata={"axes": "ZCYX"})
    np.save("g.npy", GIVEN.transpose(0, 3, 1, 2))
    layer = "--op max --ksize 1,2,2"
    assert shell(f"gradient x.tif g.npy out.tif {layer}")[0] == 0
    tifffile.imread("out.tif").tofile("out.bin")
    for dump in ("out.tif", "out.bin"):
        assert shell(f"compare x.tif --output-gradient g.npy --expected {dump} {layer} --check")[0] == 0


@pytest.mark.parametrize(
    "layer",
    [
        "--shape 5,5 --data-format HW --op avg --ksize 3 --strides 2",
        pytest.param(
            "--shape 2,4,4,2 --op max --ksize 2 --output-format CNHW --return-indices", marks=pytest.mark.sweep
        ),
        pytest.param("--shape 2,5 --data-format CW --op max --ksize 2 --dtype bfloat16", marks=pytest.mark.sweep),
    ],
)
def test_a_folder_of_backward_vectors_judges_a_dump(shell, url, layer):
    status, text, _ = shell(f"vectors v --backward --count 3 {layer} {url}")
    assert status == 0 and "and output gradients" in text
    status, text, _ = shell(f"compare v --expected v/outputs.hex --text --check {url}")
    assert status == 0 and text.startswith("PASS: this is the gradient of tensorflow.")
    right = Path("v/outputs.bin").read_bytes()
    Path("wrong.bin").write_bytes(bytes(len(right)))
    assert shell(f"compare v --expected wrong.bin --check {url}")[0] == 1
    Path("short.bin").write_bytes(right[: len(right) // 2 // 4 * 4])
    for flags in ("short.bin", "v/outputs.bin --output-gradient g.npy", "v/outputs.bin --expected-indices i.npy"):
        assert shell(f"compare v --check --expected {flags}")[0] == 2
