import json
from pathlib import Path

import numpy as np
import pytest

import poolhouse
from poolhouse._files.c_arrays import as_header
from tests.sweeps import sampled

SAME = "compare x.npy --op max --ksize 1 --data-format W --check --expected"
"""Its output is its input."""


def judged(shell, name, content, x, flags=""):
    np.save("x.npy", x)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return shell(f"{SAME} {name} {flags}")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("y.hex", "// 0x00000000\r\nFB\r\n10 /* a\r\nnote */ 0\r\n7_f"),
        ("y.MEM", "@102 00 7f\n@100 fb 10\n"),
        ("y.hex", "fffffffb\n00000010\n00000000\n0000007f\n"),
        ("y.hex", "fb\r10\r00\r7f\r".encode("utf-16")),
        ("y.bin", b"\xfb\x10\x00\x7f"),
        ("y.h", "#include <stdint.h>\nconst int8_t y[2][2] = { {-5, 16}, // row\n {0, 127}, };\nint n = 4;"),
        ("y.c", "unsigned char y[] = {\n  0xfb, 0x10, 0x00, 0x7f\n};\nunsigned int y_len = 4;\n"),
        ("y.txt", "\ufeff  -5\n  16\n   0\n 127\n\n"),
        ("y.txt", "array([ -5,  16,\n   0, 127], dtype=int8)"),
        ("y.txt", "tensor([ -5,  16,   0, 127], device='cuda:0', dtype=torch.int8)"),
        ("y.txt", "tf.Tensor([ -5  16   0 127], shape=(4,), dtype=int8)"),
        ("y.txt", "<tf.Tensor: shape=(4,), dtype=int8, numpy=array([-5, 16, 0, 127], dtype=int8)>"),
        ("y.txt", "Out[3]: Array([ -5,  16,   0, 127], dtype=int8)"),
        ("y.txt", "```text\n\t-5\t16\t0\n\t127\n```"),
        ("y.txt", "y = [-5 16; 0 127];"),
        ("y.txt", "int8_t y[4] = {-5, 16, 0, 127};"),
        ("y.csv", '"-5","16"\r\n"0","127"'),
        ("y.csv", "# y\n-5.000e+00,1.600e+01\n0.000e+00,1.270e+02\n"),
    ],
)
def test_dumps_as_people_write_them(shell, name, content):
    assert judged(shell, name, content, np.int8([-5, 16, 0, 127]))[::2] == (0, "")
    assert judged(shell, name, content, np.int8([-5, 10, 0, 127]), "--dialects tensorflow")[::2] == (1, "")


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("y.hex", "01\nxX\n", "line 2: cell 1 is 'xX'"),
        ("y.hex", "01 0z", "undriven"),
        ("y.hex", "01 @2 02", "skip cell @1"),
        ("y.hex", "01 @0 02", "given twice"),
        ("y.hex", "0201", "too wide"),
        ("y.hex", "-1 2", "not a hexadecimal"),
        ("y.hex", "// nothing", "no values"),
        ("y.txt", "", "no values"),
        ("y.txt", "01 02", "not a decimal"),
        ("y.txt", "1e5 2", "not a decimal"),
        ("y.txt", "[1 ... 2]", "leaves values out"),
        ("y.txt", "[[1 2] [3]]", "different lengths"),
        ("y.txt", "[[1 2]", "inside a bracket"),
        ("y.csv", "1,5;2,5", "write decimals with a point"),
        ("y.txt", "1,5\t2,5", "write decimals with a point"),
        ("y.csv", "1,,2", "empty"),
        ("y.tsv", "1\t2\n\t4", "line 2, value 1: the cell is empty"),
        ("y.csv", "my block\n1,2", "'my' is not a decimal"),
        ("y.txt", "[1,,2]", "empty"),
        ("y.txt", "1e+999 2", "too large"),
        ("y.h", "int a[][2] = {{1, 2}, {3", "inside a bracket"),
        ("y.h", "int a[3] = {1, 2};", "declared with the sizes [3]"),
        ("y.csv", "1,#DIV/0!", "#DIV/0!"),
        ("y.csv", '"1,5"', "write decimals with a point"),
        ("y.txt", "(tensor([1, 2]), tensor([0, 1]))", "--expected-indices"),
        ("y.h", "int a[] = {1}; int b[] = {2};", "has 2"),
        ("y.h", "int a[] = {0x1, 2};", "mixes"),
        ("y.dump", "1 2", "names no format"),
        ("y.npz", "PK12", "not a readable"),
    ],
)
def test_doubtful_dumps_are_refused(shell, name, content, said):
    status, text, error = judged(shell, name, content, np.int8([1, 2]))
    assert (status, text) == (2, "") and said in error and name in error


def test_the_format_and_the_type_can_be_stated(shell):
    assert judged(shell, "y.txt", "10 fb", np.int8([16, -5]), "--expected-format hex")[0] == 0
    assert judged(shell, "y.bin", np.int32([16, -5]).tobytes(), np.int8([16, -5]), "--expected-dtype int32")[0] == 0
    assert judged(shell, "y.txt", "16 251", np.int8([16, -5]))[0] == 1


@sampled("dtype", ["float16", "float32", "float64"], every=3, first=1)
def test_printed_floats(shell, dtype):
    x = np.array([0.1234567, -12.34567, 1 / 3, np.nan, -np.inf], dtype)
    pytorch = f"tensor([{', '.join(f'{one:.4f}' for one in x)}], grad_fn=<MaxBackward0>)"
    for text in (pytorch, str(x), repr(x), " ".join(map(str, x)), str(x.tolist())):
        assert judged(shell, "y.txt", text, x, "--dialect pytorch")[::2] == (0, ""), text
        assert judged(shell, "y.txt", text, x * 1.01, "--dialect pytorch")[0] == 1, text


def test_check_and_text_between_dialects(shell):
    x = np.float32([[1, 2], [3, 4]])
    np.save("x.npy", x)
    line = "compare x.npy --op avg --ksize 3 --explicit-paddings 1 --data-format HW"
    status, text, _ = shell(line)
    want = poolhouse.compare(x, op="avg", ksize=3, explicit_paddings=1, data_format="HW")
    assert (status, json.loads(text)) == (0, want)
    status, text, _ = shell(f"{line} --text --check")
    assert status == 1 and "  pytorch: 1 cell differs" in text and "    divisor: " in text
    assert shell(f"{line} --check --dialects onnx")[0] == 0


def test_a_pass_says_when_it_is_not_bit_for_bit(shell):
    np.save("x.npy", np.float32([1e8, 1, -1e8, 1]))
    verdict = "compare x.npy --op sum --ksize 4 --data-format W --check --text --expected y.npy"
    np.save("y.npy", np.float32([1]))
    assert shell(verdict)[:2] == (0, "PASS: this is the output of tensorflow.\n")
    np.save("y.npy", np.float32([2]))
    status, text, _ = shell(verdict)
    assert status == 0 and text.startswith("PASS: this is the output of tensorflow, but not bit for bit.\n")


def test_only_decimal_text_is_held_just_to_its_digits(shell, server):
    x = np.random.default_rng(0).normal(size=8).astype(np.float32)
    y = x.round(2)
    np.save("y.npy", y)
    np.savez("y.npz", y)
    exact = {name: Path(name).read_bytes() for name in ("y.npy", "y.npz")} | {"y.bin": y.tobytes()}
    exact |= {"y.hex": " ".join(f"{one:08x}" for one in y.view("u4")), "y.h": b"".join(as_header(y, "y"))}
    printed = {"y.txt": str(y), "y.c": f"float y[] = {{{', '.join(map(str, y))}}};"}
    for flags in ("", f"--url {server.url}"):
        for name, content in (exact | printed).items():
            assert judged(shell, name, content, x, flags)[::2] == (name in exact, ""), name


def test_an_input_file_may_be_from_a_printout_but_is_not_judged_by_a_binary_dump(shell):
    random, line = np.random.default_rng(0), "compare x.npy --op avg --ksize 3 --data-format W --check --expected"
    x = random.normal(size=60).astype(np.float32)
    np.save("x.npy", x.round(4))
    np.savetxt("y.txt", x.reshape(-1, 3).mean(1), "%.4f")
    assert shell(f"{line} y.txt")[0] == 0
    x = np.float32(random.integers(0, 100, 60) / 100)
    np.save("x.npy", x)
    np.save("y.npy", np.floor(x.reshape(-1, 3).mean(1) * 100) / 100)
    assert shell(f"{line} y.npy")[0] == 1


@sampled("op", ["max", "avg"], every=2, first=1)
@sampled("dtype", ["float16", "float32", "float64"], every=3, first=1)
def test_a_right_block_passes_its_vectors_however_it_prints(shell, op, dtype):
    shell(f"vectors v --shape 1,2,6,6 --dtype {dtype} --dialect pytorch --op {op} --ksize 3 --format npy")
    y = np.load("v/outputs.npy").ravel().astype(np.float64)
    for form in ("%e", "%.7e", "%.12e", "%g", "%.7g", "%.17g", "%f", "%.4f", "%.10f"):
        np.savetxt("y.txt", y, form)
        assert shell("compare v --expected y.txt --check")[::2] == (0, ""), form
    np.save("y.npy", np.array([float(f"{one:.2f}") for one in y], dtype))
    assert shell("compare v --expected y.npy --check")[0] == 1


def test_one_number_may_be_printed_with_seven_digits(shell):
    x = np.float32([1.2345672])
    assert [judged(shell, "y.txt", text, x)[0] for text in ("1.234567e+00", "1.234569e+00")] == [0, 1]


def test_check_needs_the_indices_of_a_layer_that_gives_them(shell):
    layer = "--op max --ksize 2 --dialect pytorch --return-indices"
    shell(f"vectors v --shape 1,2,4,4 --dtype float32 {layer}")
    for name in ("inputs", "outputs", "indices"):
        np.save(f"{name}.npy", np.load(f"v/{name}.npy")[0])
    for line, folder in (("compare v", "v/"), (f"compare inputs.npy {layer}", "")):
        values = f"{line} --expected {folder}outputs.npy"
        status, text, error = shell(f"{values} --check")
        assert (status, text) == (2, "") and "--expected-indices" in error
        assert shell(f"{values} --check --expected-indices {folder}indices.npy")[0] == 0
        assert "The indices were not checked" in shell(f"{values} --text")[1]


def test_the_verdict_names_each_cause_that_gives_the_dump(shell):
    np.save("x.npy", np.int8([-9, -8, 5, 7, 3, -2, -4]))
    np.save("y.npy", np.int8([0, 7, 7, 0]))
    layer = "--op max --ksize 3 --strides 2 --padding SAME --data-format W"
    text = shell(f"compare x.npy --expected y.npy {layer} --dialects tensorflow --text")[1]
    assert "Cause: padding value" in text and "Or: initial value: the max starts from 0" in text
