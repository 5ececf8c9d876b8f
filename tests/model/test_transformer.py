import keras
import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.core.presets import PAPER_PRESETS
from keras_transformer.layers.common import skip_initialization
from keras_transformer.text.packing import model_batch, pack
from tests.helpers import (
    array,
    assert_close,
    backend_free,
    flat_weights,
    padded_batch,
    random_sentences,
    relative_error,
    slow_if_compiled,
    small_model,
    weights_of,
)
from tests.paper import PaperModel


def parameters_of(preset):
    with skip_initialization():
        return kt.Transformer.from_preset(preset, vocabulary_size=37_000).count_params()


SOURCES, TARGETS = random_sentences([6, 1, 4, 3], seed=1), random_sentences([3, 5, 1, 7], seed=2)
INPUTS, LABELS = padded_batch(SOURCES, TARGETS)


@pytest.mark.parametrize(
    "options",
    [{}, {"normalize_first": True}, {"learned_positions": True, "key_dim": 3, "value_dim": 5}],
)
def test_logits_are_the_papers(options):
    model = small_model(num_layers=2, **options)
    oracle = PaperModel(weights_of(model), pre_norm=options.get("normalize_first"))
    for logits, source, target in zip(array(model(INPUTS)), SOURCES, TARGETS, strict=True):
        assert_close(logits[: len(target)], oracle.logits(source, [2, *target[:-1]]), 1e-5)


@pytest.mark.parametrize("packed", [False, pytest.param(True, marks=pytest.mark.slow_on("jax"))])
def test_encode_then_decode_is_the_model(packed):
    model = small_model(dropout=0.5, normalize_first=True)
    inputs = model_batch(pack(SOURCES, TARGETS, 10))[0] if packed else INPUTS
    segments = {name: ids for name, ids in inputs.items() if "segments" in name}
    source_ids, target_ids = inputs["source_ids"], inputs["target_ids"]
    memory = model.encode(source_ids, source_segments=segments.get("source_segments"))
    assert tuple(memory.shape) == (*source_ids.shape, model.config.hidden_dim)
    logits = model.decode(target_ids, memory, source_ids != 0, **segments)
    assert_close(logits, model(inputs), 0)
    dropped = model.decode(target_ids, memory, source_ids != 0, **segments, training=True)
    assert not np.allclose(array(dropped), array(logits))


@backend_free
def test_a_config_makes_a_model_of_the_same_shape():
    model = small_model(key_dim=3, value_dim=5, learned_positions=True)
    twin = kt.Transformer.from_config(model.config)
    assert twin.config == model.config and twin.count_params() == model.count_params()


@backend_free
@pytest.mark.parametrize(("preset", "count"), [("base", 63_082_496), ("big", 214_245_376)])
def test_parameter_counts(preset, count):
    assert parameters_of(preset) == count


@backend_free
@pytest.mark.parametrize(
    ("preset", "millions"),
    [("a-heads-32", 65), ("b-keys-16", 58), ("c-layers-2", 36), ("c-width-256", 28)],
)
def test_rows_of_table_3_are_near_the_papers_sizes(preset, millions):
    assert parameters_of(preset) / 1e6 == pytest.approx(millions, abs=2.5)
    assert len(PAPER_PRESETS) == 20


def test_no_position_sees_the_future():
    model = small_model()
    before = array(model(INPUTS))[3]
    for position in range(1, 7):
        changed = INPUTS["target_ids"].copy()
        changed[3, position:] = 1
        after = array(model(INPUTS | {"target_ids": changed}))[3]
        assert_close(after[:position], before[:position], 1e-6)
        assert not np.allclose(after[position], before[position], atol=1e-5)


@pytest.mark.slow_on("jax")
@pytest.mark.parametrize(("left", "right"), [(0, 5), (3, 0)])
def test_padding_changes_nothing(left, right):
    model = small_model()
    padded = {name: np.pad(ids, [(0, 1), (left, right)]) for name, ids in INPUTS.items()}
    logits = array(model(padded))
    assert np.isfinite(logits).all()
    assert_close(logits[:4, left : left + 7][LABELS > 0], array(model(INPUTS))[LABELS > 0])


@pytest.mark.slow_on("jax")
def test_packed_loss_and_gradients_equal_unpacked_ones():
    def loss_and_gradient(inputs, labels):
        model = small_model()
        start = flat_weights(model)
        model.compile(keras.optimizers.SGD(1.0), kt.TranslationLoss(), run_eagerly=True)
        return model.train_on_batch(inputs, labels), start - flat_weights(model)

    rows = pack(SOURCES, TARGETS, 10)
    assert len(rows) == 2
    (loss, gradient), expected = (
        loss_and_gradient(*model_batch(rows)),
        loss_and_gradient(INPUTS, LABELS),
    )
    assert loss == pytest.approx(expected[0], rel=1e-6)
    assert relative_error(gradient, expected[1]) < 1e-5


@pytest.mark.parametrize(
    "policy",
    [
        "float32",
        *(
            pytest.param(f"mixed_{half}", marks=slow_if_compiled)
            for half in ("float16", "bfloat16")
        ),
    ],
)
def test_fits_padded_arrays_then_saves_and_loads(policy, tmp_path):
    model = small_model(dropout=0.1, dtype=policy)
    optimizer = keras.optimizers.Adam(kt.TransformerSchedule(8, warmup_steps=5, peak_rate=0.05))
    model.compile(optimizer, kt.TranslationLoss(), metrics=[kt.Perplexity(), kt.TokenAccuracy()])
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer) == (
        "_float16" in policy
    )
    history = model.fit(INPUTS, LABELS, batch_size=4, epochs=20, verbose=0).history
    assert history["loss"][-1] < 0.9 * history["loss"][0]
    assert history["perplexity"][-1] < history["perplexity"][0]

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(loaded(INPUTS), model(INPUTS), 0)
    assert loaded.optimizer.iterations.numpy() == model.optimizer.iterations.numpy() > 0


def test_another_loss_gets_the_stock_step():
    model = small_model()
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=0)
    expected = float(kt.TranslationLoss(label_smoothing=0)(LABELS, array(model(INPUTS))))
    model.compile("sgd", loss, run_eagerly=True)
    assert model.train_on_batch(INPUTS, LABELS) == pytest.approx(expected, rel=1e-4)


@backend_free
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: kt.Transformer.from_preset("huge", vocabulary_size=9), "no preset 'huge'.*base"),
        (lambda: kt.Transformer(9, hidden_dim=10, num_heads=4), "multiple of num_heads"),
        (lambda: small_model()({"source": LABELS}), "source_ids"),
        (lambda: small_model()(INPUTS | {"source_segments": LABELS}), "need both"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
