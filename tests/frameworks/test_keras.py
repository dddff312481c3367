"""Models that Keras saves: each layer's params must give what the model has inside it."""

import random
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

from poolhouse import audit, pool
from poolhouse._models.diff import diff
from poolhouse._models.diff.places import places_of
from poolhouse._models.diff.surroundings import next_clamp, next_factors, outer_pad, value_range
from poolhouse._models.reading import read
from tests.core.test_models import found, refused

FORMATS = "channels_last", "channels_first"


@pytest.fixture
def saved(tmp_path):
    def save(model):
        with warnings.catch_warnings(action="ignore"):  # of lambdas and of models that are not built
            model.save(tmp_path / "model.keras")
        return tmp_path / "model.keras"

    return save


def noise(shape):
    return np.random.default_rng(0).normal(size=[size or 2 for size in shape]).astype("float32")


def shapes(model):
    return {layer["name"]: layer["input"]["shape"] for layer in found(model)["layers"]}


def check(layer, x, y):
    y = np.asarray(y)
    assert (layer["output"]["shape"][1:], layer["output"]["dtype"]) == (list(y.shape[1:]), y.dtype.name), layer
    ours = pool(x.astype(layer["input"]["dtype"]), **layer["params"]).reshape(y.shape)
    np.testing.assert_allclose(ours, y, atol=1e-5 if y.dtype == "float32" else 2e-2, err_msg=str(layer))


def random_pooling(rng, x):
    rank, layout, op = len(x.shape) - 2, rng.choice(FORMATS), rng.choice(["Max", "Average"])
    sizes = [rng.randint(1, 4) for _ in range(rank)]
    strides = rng.choice([None, rng.randint(1, 3), [rng.randint(1, 3) for _ in range(rank)]])
    window = rng.choice([sizes, sizes[0]]), strides, rng.choice(["valid", "same"]), layout
    options = {"data_format": layout, "dtype": rng.choice(["float32", "float32", "mixed_float16"][: 5 - rank])}
    keepdims, first = rng.random() < 0.5, 1 + (layout == "channels_first")
    axes = [axis - rng.choice([0, rank + 2]) for axis in range(first, first + rank)]
    reduce = rng.choice([ops.mean, ops.max, ops.amax, ops.min, ops.sum][: 3 if rank == 1 else 5])
    return rng.choice(
        [
            lambda: getattr(layers, f"{op}Pooling{rank}D")(*window[:3], **options)(x),
            lambda: getattr(layers, f"{op}Pooling{rank}D")(*window[:3], **options)(x),
            lambda: getattr(layers, f"Global{op}Pooling{rank}D")(keepdims=keepdims, **options)(x),
            lambda: getattr(layers, f"Adaptive{op}Pooling{rank}D")(sizes, **options)(x),
            lambda: getattr(ops, f"{op.lower()}_pool")(x, *window),
            lambda: getattr(ops, f"adaptive_{op.lower()}_pool")(x, tuple(sizes), layout),
            lambda: reduce(x, axis=axes, keepdims=keepdims),
        ]
    )()


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pool_gives_the_output_of_random_layers(saved, rank):
    rng = random.Random(rank)
    x = keras.Input([rng.randint(5, 9) for _ in range(rank + 1)])
    outputs = [random_pooling(rng, x) for _ in range(60)]
    model, given = keras.Model(x, outputs), noise(x.shape)
    result = found(saved(model))
    assert result == found(model) and result["skipped"] == []
    by_name = {layer["name"]: layer for layer in result["layers"]}
    assert len(by_name) == len(outputs)
    for output, y in zip(outputs, model(given), strict=True):
        layer = by_name[output._keras_history.operation.name]
        if not any("may shift the windows" in note for note in layer["notes"]):
            check(layer, given, y)


def random_layer(rng, rank, layout):
    def sizes(most):
        return [rng.randint(1, most) for _ in range(rank)]

    def layer(name, *args, **options):
        return getattr(layers, name.replace("#", f"{rank}D"))(*args, **options)

    padding, stride = rng.choice(["valid", "same"]), rng.randint(1, 2)
    steps = {"strides": stride, "dilation_rate": sizes(3 - stride), "padding": padding, "data_format": layout}
    extra = {"output_padding": rng.choice([None, 0, 1])} if stride > 1 else {}
    pairs, laid = ([sizes(2)[:1] + sizes(3)[:1] for _ in range(rank)], {"data_format": layout})
    pairs, laid = (pairs[0], {}) if rank == 1 else (pairs, laid)
    choices = [
        lambda: layer("Conv#", 3, sizes(4), activation="relu", **steps),
        lambda: layer("Conv#Transpose", 2, sizes(4), **steps, **extra),
        lambda: layer("MaxPooling#", sizes(3), stride, padding, layout),
        lambda: layer("ZeroPadding#", pairs, **laid),
        lambda: layer("Cropping#", pairs, **laid),
        lambda: layer("UpSampling#", 2, **laid),
        lambda: layer(rng.choice(["BatchNormalization", "ReLU", "LeakyReLU", "Identity", "Softmax"])),
        lambda: layers.Dropout(0.5),
        lambda: layers.Permute(rng.sample(range(1, rank + 2), rank + 1)),
        lambda: layers.Dense(30),
    ]
    if rank < 3:
        choices += [
            lambda: layer("DepthwiseConv#", sizes(3), depth_multiplier=2, **steps),
            lambda: layer("SeparableConv#", 4, sizes(3), depth_multiplier=2, **steps),
        ]
    return rng.choice(choices)()


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("layout", FORMATS)
def test_the_shapes_in_a_sequential_model_are_worked_out(rank, layout):
    rng = random.Random(f"{rank}{layout}")
    for _ in range(20):
        last = getattr(layers, f"GlobalMaxPooling{rank}D")(name="last")
        sides = [rng.choice([None, *range(20, 26)]) for _ in range(rank - 1)]
        model = keras.Sequential([keras.Input([21, *sides, 24]), random_layer(rng, rank, layout), last])
        assert shapes(model)["last"] == list(last.input.shape), model.layers[0].get_config()


@pytest.mark.parametrize(
    ("shape", "chain"),
    [
        ([9], lambda: [layers.Embedding(5, 4), layers.Bidirectional(layers.GRU(3, return_sequences=True))]),
        ([9, 2], lambda: [layers.LSTM(3), layers.RepeatVector(5), layers.TimeDistributed(layers.Dense(2))]),
        ([4, 6, 2], lambda: [layers.Flatten(), layers.Reshape([-1, 3])]),
        ([9, 9, 3], lambda: [layers.Pipeline([layers.Resizing(6, 7), layers.RandomFlip(), layers.Rescaling(2)])]),
        ([9, 9, 3], lambda: [layers.CenterCrop(4, 5), layers.SpectralNormalization(layers.Conv2D(2, 2))]),
        ([3, 9, 9, 3], lambda: [layers.TimeDistributed(keras.Sequential([layers.Conv2D(2, 2), layers.Flatten()]))]),
    ],
)
def test_the_shapes_after_other_layers(shape, chain):
    model = keras.Sequential([keras.Input(shape), *chain()])
    given = list(model.output_shape)
    model.add(getattr(layers, f"GlobalMaxPooling{len(given) - 2}D")(name="last"))
    assert shapes(model) == {"last": given} and not found(model)["skipped"]


def backbone():
    x = keras.Input([None, None, 3])
    y = layers.SeparableConv2D(4, 3, strides=2, activation="relu")(x)
    y = layers.MaxPooling2D(3, 2, name="max")(layers.ZeroPadding2D([[0, 1], [0, 1]])(layers.BatchNormalization()(y)))
    y = layers.Concatenate()([layers.Conv2D(2, 1)(y), layers.AveragePooling2D(3, 1, "same", name="avg")(y * 2)])
    return keras.Model(x, y, name="backbone")


def test_a_shared_backbone_is_flattened_for_each_call(saved):
    inner, a, b = backbone(), keras.Input([21, 21, 3]), keras.Input([33, 25, 3])
    inner(keras.Input([9, 9, 3]))  # this call is not part of the model
    head = keras.Sequential(
        [layers.Conv2D(5, 1), layers.GlobalAveragePooling2D(name="mean"), layers.Dense(2)], name="h"
    )
    model = read(saved(keras.Model([a, b], [head(inner(a)), inner(b)])))
    assert {
        layer.description["name"]: (layer.description["input"]["shape"][1:], place.before.weights, place.after.weights)
        for layer, place in zip(model.layers, places_of(model), strict=True)
    } == {
        "backbone/max": ([11, 11, 4], 2, 3),
        "backbone/avg": ([5, 5, 4], 2, 2),
        "h/mean": ([5, 5, 5], 4, 1),
        "backbone:2/max": ([17, 13, 4], 2, 1),
        "backbone:2/avg": ([8, 6, 4], 2, 0),
    }


@pytest.mark.filterwarnings("ignore:When providing")
def test_a_nested_model_gets_and_gives_dictionaries(saved):
    ins = {"z": keras.Input([None, 2]), "a": keras.Input([None, 2])}
    outs = {"y": layers.MaxPooling1D(2, name="z")(ins["z"]), "b": layers.MaxPooling1D(3, name="a")(ins["a"])}
    x, y = keras.Input([8, 2]), keras.Input([30, 2])
    made = keras.Model(ins, outs, name="m")({"z": x, "a": y})
    model = read(saved(keras.Model([x, y], layers.GlobalMaxPooling1D(name="last")(made["y"]))))
    by_name = {layer.description["name"]: layer.found for layer in model.layers}
    assert {name: one.shape[1] for name, one in by_name.items()} == {"m/z": 8, "m/a": 30, "last": 4}
    assert by_name["last"].handle.input == by_name["m/z"].handle.output


def test_time_distributed_pools_each_step(saved):
    model = keras.Sequential([keras.Input([3, 7, 7, 2]), layers.TimeDistributed(layers.AveragePooling2D(3, 2, "same"))])
    steps, x = found(saved(model))["layers"], noise(model.input_shape)
    for layer, given, y in zip(steps, ops.unstack(x, axis=1), ops.unstack(model(x), axis=1), strict=True):
        check(layer, given.numpy(), y)


def test_the_nodes_around_a_layer(saved):
    x = keras.Input([3, 8, 9])
    y = ops.pad(layers.Activation(layers.ReLU(6))(x), [[0, 0], [0, 0], [1, 2], [3, 4]], constant_values=-1.5)
    y = layers.Dropout(0.5)(ops.swapaxes(ops.moveaxis(y, 1, -1), 1, 2))
    uses = [
        lambda y: y / 4,
        lambda y: layers.Multiply()([y, ops.full([1, 1, 1, 1], 3.0)]),
        layers.Rescaling(9, 1),
        lambda y: ops.clip(ops.relu(y), -1, 2),
        lambda y: ops.minimum(y, 5),
    ]
    model = read(
        saved(keras.Model(x, [use(layers.AveragePooling2D(2, name=f"p{at}")(y)) for at, use in enumerate(uses)]))
    )
    pools = [one.found for one in sorted(model.layers, key=lambda one: one.description["name"])]
    pad = outer_pad(pools[0])
    assert (pad.cells, pad.value) == ({"W": (1, 2), "H": (3, 4)}, -1.5)
    assert value_range(pools[0].handle.graph, pad.source) == (0, 6)
    assert [next_factors(one, one.params["data_format"], 3).item() for one in pools] == [0.25, 3, 9, 1, 1]
    assert [next_clamp(one) for one in pools[3:]] == [(0, 2), (-np.inf, 5)]


@pytest.mark.filterwarnings("ignore:.*mask")
@pytest.mark.parametrize("is_sequential", [False, True])
@pytest.mark.parametrize(
    "between",
    [
        lambda: [layers.Dropout(0.1), layers.Dense(2), layers.LayerNormalization()],
        lambda: [keras.Sequential([layers.Dense(2)])],
        lambda: [layers.Conv1D(2, 1)],
        lambda: [layers.Permute([1, 2])],
    ],
)
def test_an_average_is_skipped_if_keras_masks_it(saved, between, is_sequential):
    chain = [layers.Embedding(5, 2, mask_zero=True, name="words"), *between(), layers.GlobalAveragePooling1D()]
    x = y = keras.Input([4], dtype="int32")
    if is_sequential:
        model = keras.Sequential([x, *chain])
    else:
        for layer in chain:
            y = layer(y)
        model = keras.Model(x, y)
    given = y = np.array([[1, 2, 0, 0]])
    for layer in chain[:-1]:
        y = layer(y)
    is_plain = np.allclose(model(given), np.mean(y, 1), atol=1e-6)
    result = found(saved(model))
    assert (len(result["layers"]), len(result["skipped"])) == (is_plain, not is_plain)
    assert all("mask from 'words'" in one["reason"] for one in result["skipped"])


class Blur(layers.MaxPooling2D):
    def call(self, x):
        return super().call(x) / 2


class Cell(layers.SimpleRNNCell):
    pass


class Net(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.pool = layers.MaxPooling2D(name="pool")

    def call(self, x):
        return self.pool(x)


def squash(x):
    return x / 2


def test_hidden_code_is_named(saved):
    hidden = [
        layers.Lambda(lambda x: x, name="lambda"),
        Blur(1, name="blur"),
        Net(name="net"),
        layers.Conv2D(2, 1, activation=squash, name="conv"),
        layers.TimeDistributed(layers.Lambda(squash, name="inner"), name="each"),
        layers.Reshape([4, 8]),
        layers.RNN(Cell(2), return_sequences=True, name="rnn"),
        layers.Dense(
            2, activation=tf.nn.relu, kernel_regularizer=squash, bias_initializer=lambda *_, **__: tf.zeros(2)
        ),
        layers.GlobalMaxPooling1D(name="last"),
    ]
    result = found(saved(keras.Sequential([keras.Input([8, 8, 2]), *hidden])))
    assert [one["name"] for one in result["skipped"]] == ["lambda", "blur", "net", "conv", "each/inner", "rnn"]
    assert [(one["name"], one["input"]["shape"]) for one in result["layers"]] == [("last", [None, 4, 2])]


def test_a_subclassed_model_is_refused_with_a_line_that_works(saved):
    model = Net()
    model(noise([1, 4, 4, 2]))
    assert "keras.Model(x, model.call(x))" in refused(saved(model)) == refused(model)
    x = keras.Input([4, 4, 2])
    assert shapes(saved(keras.Model(x, model.call(x)))) == {"pool": [None, 4, 4, 2]}


def test_a_model_that_keras_cannot_save_is_refused():
    class Holder(layers.Identity):
        def get_config(self):
            raise NotImplementedError("Holder has no config.")

    assert "Holder has no config" in refused(keras.Sequential([Holder()]))


def test_pooling_in_operations_is_listed_or_skipped(saved):
    x = keras.Input([8, 8, 4])
    normalized = x - ops.mean(x, -1, keepdims=True)
    outputs = [normalized / ops.sqrt(ops.mean(ops.square(normalized), -1, keepdims=True)), ops.max(x, -1)]
    outputs += [ops.maximum(x[:, ::2], x[:, 1::2]), ops.max(x, [1, 2], initial=0.0), ops.median(x, [1, 2])]
    result = found(saved(keras.Model(x, outputs)))
    assert sorted(one["operator"] for one in result["skipped"]) == ["Max", "Max", "Maximum", "Median"]
    assert result["layers"] == []


def test_older_formats_are_refused_with_advice(tmp_path):
    model = keras.Sequential([keras.Input([4, 2]), layers.MaxPooling1D(name="pool")])
    model.save(tmp_path / "model.h5")
    tf.saved_model.save(tf.Module(), tmp_path / "saved")
    assert "save('model.keras')" in refused(tmp_path / "saved/saved_model.pb")
    assert "load_model('model.h5', compile=False).save('model.keras')" in refused(tmp_path / "model.h5")
    keras.models.load_model(tmp_path / "model.h5", compile=False).save(tmp_path / "model.keras")
    assert audit(tmp_path / "model.keras", to="tflite")["layers"][0]["targets"]["tflite"]["exact"]


def test_diff_clears_a_converted_model(saved):
    head = [layers.Conv2D(5, 1, activation="relu"), layers.GlobalAveragePooling2D()]
    frames = layers.TimeDistributed(keras.Sequential([backbone(), *head]))
    model = keras.Sequential([keras.Input([2, 21, 21, 3], 1), frames, layers.GlobalMaxPooling1D(), layers.Dense(2)])
    answer = diff(saved(model), tf.lite.TFLiteConverter.from_keras_model(model).convert())
    assert (len(answer["pairs"]), answer["exact"]) == (7, True), answer["summary"]
