import onnx
import pytest

import poolhouse
from poolhouse_cli.audit_text import lines
from tests.core.test_models import in_process  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_process")


def printed(pool, shape, to):
    """The audit of a QDQ layer, with each run of white space as one space."""
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 19]>
        g (uint8{shape} x) => (uint8[] y) <float s = {{0.1}}, uint8 z = {{3}}>
        {{ a = DequantizeLinear(x, s, z) b = {pool}(a) y = QuantizeLinear(b, s, z) }}""")
    answer = poolhouse.audit(model.SerializeToString(), to=to)
    return " ".join(" ".join(lines(answer, ())).split()), answer["layers"][0]


def test_a_fault_comes_first_and_the_file_is_not_kept():
    pool = "AveragePool<kernel_shape=[1,2], strides=[1,2], ceil_mode=1, count_include_pad=1>"
    text, layer = printed(pool, [1, 1, 1, 3], ["onnx/fused", "tflite"])
    assert text.index("FAULT: ") < text.index("onnx/fused: differs") < text.index("tflite: ")
    assert text.count(layer["fault"]["detail"]) == 1 and "keep it" not in text
    assert "write DequantizeLinear > AveragePool(count_include_pad=0) > QuantizeLinear" in text
    assert text.endswith("1 with a fault in the file's own runtime.")


def test_the_plain_operator_leads_and_the_exact_form_has_its_costs():
    text, layer = printed("AveragePool<kernel_shape=[16,16], strides=[16,16]>", [1, 4, 32, 32], "tflite")
    count = layer["targets"]["tflite"]["translation"]["operator_count"]
    assert "write TRANSPOSE > AVERAGE_POOL_2D > TRANSPOSE (off by at most 1 step), or else " in text
    assert count > 512 and f"(exact, {count} operators, needs floats)" in text


def test_an_unproven_verdict_is_printed_with_its_reason():
    text, _ = printed("GlobalLpPool", [1, 4, 8, 8], "onnx")
    assert "onnx: may differ (unproven); keep it as it is" in text
    assert "unproven: No difference showed, but the file's runtime adds the floats in an order of its own" in text


def test_a_long_form_names_each_kind_of_operator_once_and_gives_its_size():
    text, layer = printed("AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>", [1, 4, 32, 32], "tosa")
    exact = layer["targets"]["tosa"]["translation"]
    for form in (exact["plain"], exact):
        kinds = ", ".join(dict.fromkeys(one["name"] for one in form["operators"]))
        assert f"a graph of {kinds} (" in text and f"{form['operator_count']} operators" in text
    assert " > " not in text
