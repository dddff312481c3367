"""POST /tensor."""

import numpy as np
import pytest


def read(http, text, **query):
    return http.post("/tensor", content=text, params=query).json()


@pytest.mark.parametrize(
    "text",
    [
        "1\t-2\r\n3\t4\r\n",
        "# a title\n1;\u22122\n;\n3;4",
        "1.0 -2e0\n\n3. 4",
        "[1,-2;3,4]",
        "x = {{1, -2}, {3, 4}}",
        "#include <stdint.h>\nconst int8_t x[2][2] = {0x01, 0xfe, /* row */ 0x03, 0x04};\nint n = 4;",
        "Parameter containing:\ntensor([[ 1., -2.],\n        [ 3.,  4.]], requires_grad=True)",
        "1,-2\n3,4".encode("utf-16"),
    ],
)
def test_ways_to_write_a_tensor(http, text):
    assert read(http, text, dtype="int8") == {"shape": [2, 2], "dtype": "int8", "data": [1, -2, 3, 4]}


def test_the_answer_is_an_input_with_every_digit(http):
    tensor = read(http, f"[{2**63 - 1}, 3]")
    answer = http.post("/pool", json={"input": tensor, "op": "max", "ksize": 2, "data_format": "W"}).json()
    assert answer["output"] == {"shape": [1], "dtype": "int64", "data": [2**63 - 1]}
    assert read(http, f"{2**53 + 1}.0", dtype="int64")["data"] == [2**53 + 1]
    assert read(http, "0.1 1e5 -inf") == {"shape": [1, 3], "dtype": "float64", "data": [0.1, 1e5, "-Infinity"]}


@pytest.mark.parametrize(
    ("text", "dtype", "said"),
    [
        ("1 2\n3 x", "int8", "line 2, value 2: 'x' is not a decimal number"),
        ("1 2\n3", "int8", "different lengths"),
        ("[[1 2] 3]", "int8", "'3' lies outside"),
        ("[[1 2; 3 4]]", "int8", "semicolon"),
        ("[1]]", "int8", "never opened"),
        ("1 /* 2", "int8", "'/*'"),
        ("1e20", "int64", "all its digits"),
        ("-1", "uint8", "does not fit"),
        ("1 65520", "float16", "value 2: '65520' is too large for float16"),
        ("[" * 9 + "1" + "]" * 9, "int8", "too deeply"),
        pytest.param("1 " * 100_001, "int8", "over 100000 cells", id="many"),
    ],
)
def test_doubtful_text_is_refused_at_its_place(http, text, dtype, said):
    problem = read(http, text, dtype=dtype)
    assert (problem["status"], problem["parameter"]) == (422, "text") and said in problem["detail"]


def test_other_refusals_name_their_parameter(http):
    assert read(http, "1", dtype="int7")["parameter"] == "dtype"
    assert read(http, "1", shape="1")["parameter"] == "shape"
    assert read(http, " " * (2**22 + 1))["status"] == 413


def test_a_printout_that_is_cut_short_is_whole_or_refused(http):
    x = np.arange(12, dtype=np.int8).reshape(2, 2, 3) * 10
    for text in (repr(x), "int8_t x[2][2][3] = " + str(x.tolist()).replace("[", "{").replace("]", "}") + ";"):
        for end in range(len(text) + 1):
            answer = read(http, text[:end], dtype="int8")
            assert answer.get("status") == 422 or (answer["shape"], answer["data"]) == ([2, 2, 3], x.ravel().tolist())
