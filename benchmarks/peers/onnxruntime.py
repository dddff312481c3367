"""ONNX Runtime with every optimization, and its input and output bound once."""

import onnxruntime

from .onnx_model import of_layer

GLOBAL_FORMS = ["window", "global", "mean"]


def prepare(layer, x, threads, form):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    # Its workers still spin from one call to the next, but not for 50 ms into the turn of another peer.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "2000")
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(of_layer(layer, form).SerializeToString(), options)
    y = session.run(None, {"x": x})[0]
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)

    def run():
        session.run_with_iobinding(binding)
        return y  # the binding holds only its address

    return run, run
