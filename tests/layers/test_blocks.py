import keras
import numpy as np
import pytest

import keras_transformer as kt
from tests.helpers import array, assert_close

chance = np.random.default_rng(0)
TARGET, SOURCE = (chance.normal(size=(2, n, 8)).astype("float32") for n in (4, 5))
IDS = np.array([[5, 6, 7, 0, 0], [8, 9, 4, 5, 6]], "int32")


@pytest.mark.parametrize("with_custom_mask", [False, True])
@pytest.mark.parametrize("symbolic", [False, True])
def test_implicit_masks_pass_through_a_stack(symbolic, with_custom_mask):
    embed = kt.PositionalEmbedding(10, 8)
    first, second = kt.TransformerEncoder(16, 2), kt.TransformerEncoder(16, 2)
    gpt, decoder = kt.TransformerDecoder(16, 2), kt.TransformerDecoder(16, 2)

    def network(ids):
        custom = {"attention_mask": ids[:, :, None] >= 0} if with_custom_mask else {}
        encoded = second(first(embed(ids), **custom))
        hidden = gpt(embed(ids), use_causal_mask=False)
        return decoder(hidden, encoded, use_causal_mask=False)

    ids = keras.Input((None,), dtype="int32")
    run = keras.Model(ids, network(ids)) if symbolic else network
    padded, bare = (keras.ops.convert_to_tensor(each) for each in (IDS[:1], IDS[:1, :3]))
    assert_close(run(padded)[:, :3], run(bare))


def test_explicit_padding_masks_hide_padding():
    decoder, mask = kt.TransformerDecoder(16, 2), np.array([[1, 1, 1, 0, 0]] * 2)
    outputs, own, cross = decoder(
        SOURCE,
        SOURCE,
        decoder_padding_mask=mask,
        encoder_padding_mask=mask,
        use_causal_mask=False,
        return_attention_scores=True,
    )
    assert_close(outputs[:, :3], decoder(SOURCE[:, :3], SOURCE[:, :3], use_causal_mask=False))
    assert not array(own)[..., 3:].any() and not array(cross)[..., 3:].any()


@pytest.mark.only_on("torch")
@pytest.mark.parametrize("pre_norm", [False, True])
def test_the_encoder_equals_torchs(pre_norm):
    import torch

    theirs = torch.nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True, norm_first=pre_norm)
    w = {name: value.numpy().T for name, value in theirs.state_dict().items()}
    kernels = np.split(w["self_attn.in_proj_weight"], 3, axis=1)
    biases = np.split(w["self_attn.in_proj_bias"], 3)
    values = [each for pair in zip(kernels, biases, strict=True) for each in pair]
    for part in ("self_attn.out_proj", "norm1", "norm2", "linear1", "linear2"):
        values += [w[f"{part}.weight"], w[f"{part}.bias"]]
    ours = kt.TransformerEncoder(16, 2, normalize_first=pre_norm)
    ours.build(SOURCE.shape)
    ours.set_weights([v.reshape(w.shape) for v, w in zip(values, ours.weights, strict=True)])
    assert_close(ours(SOURCE), theirs(torch.tensor(SOURCE)))


def test_a_decoder_keeps_the_kind_it_was_built_as():
    gpt = kt.TransformerDecoder(16, 2)
    gpt(TARGET)
    with pytest.raises(ValueError, match="built without an `encoder_sequence`"):
        gpt(TARGET, SOURCE)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kt.MultiHeadAttention(0, 4), "num_heads must be at least 1"),
        (lambda: kt.TransformerEncoder(8, 2, dropout=1.0), "dropout must be"),
        (lambda: kt.TransformerEncoder(8, 16)(SOURCE), "cannot be shared among 16 heads"),
        (lambda: kt.TransformerEncoder(8, 2)(IDS), "Embed token ids first"),
        (lambda: kt.PositionalEmbedding(8, 2, learned_positions=True), "need `max_length`"),
        (
            lambda: kt.PositionalEmbedding(10, 8, learned_positions=True, max_length=5)(
                IDS, start_index=1
            ),
            "only 5 positions",
        ),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
