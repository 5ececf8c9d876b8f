import json

import pytest

import keras_transformer as kt
from keras_transformer.formats.lines import read_lines
from keras_transformer.translation.scores import evaluate, lower_cased_tokens, paper_tokens
from tests.helpers import backend_free, shared_data

pytestmark = backend_free


@pytest.mark.parametrize(
    ("hypotheses", "references", "published"),
    [
        ("wmt14-filtered.hypothesis", "outputs/wmt14-filtered.reference", 29.8241),
        ("wmt13.system-a", "wmt-en-de/valid", 28.0884),
        ("wmt13.system-b", "wmt-en-de/valid", 28.8061),
    ],
)
def test_published_scores_are_reproduced(hypotheses, references, published, run_cli):
    files = shared_data(f"outputs/{hypotheses}.de.gz"), shared_data(f"{references}.de.gz")
    _, output, _ = run_cli(
        "evaluate", "--hypotheses", files[0], "--references", files[1], "--target", "de", "--json"
    )
    scores = json.loads(output)
    assert scores["bleu"] == pytest.approx(published, abs=1e-4)
    assert scores["signature"].startswith("nrefs:1|case:mixed|eff:no|tok:13a")


def test_the_papers_tokens():
    assert paper_tokens(["Er sagte: „EU-Gipfel“."], "de") == [
        "Er sagte : &quot; EU ##AT##-##AT## Gipfel &quot; ."
    ]
    assert paper_tokens(["Peut-être l'an."], "fr") == ["Peut-être l&apos; an ."]


def test_bleu_is_the_geometric_mean_of_precisions():
    scores = evaluate(["a b c d e x"], ["a b c d e f"], target="de")
    expected = 100 * (5 / 6 * 4 / 5 * 3 / 4 * 2 / 3) ** 0.25
    assert (scores["bleu"], scores["paper_bleu"]) == pytest.approx((expected, expected))


def test_lower_cased_tokens_are_those_of_multi30ks_own_reference():
    raw, expected = (
        list(read_lines(shared_data(f"multi30k/test_2016_flickr.{name}.gz")))
        for name in ("de", "lc.norm.tok.de")
    )
    assert lower_cased_tokens(raw, "de") == expected


def test_several_references_in_chunks_score_as_sacrebleu_does(run_cli, tmp_path):
    import sacrebleu

    from tests.helpers import synthetic

    targets = [target for _, target in synthetic().train.pairs]
    ours, *references = (targets[start : start + 450] for start in (0, 500, 1000))
    for name, lines in zip("hab", (ours, *references), strict=True):
        (tmp_path / name).write_text("\n".join(lines) + "\n" * (1 + (name == "a")), "utf-8")
    files = "--hypotheses", tmp_path / "h", "--references", tmp_path / "a", tmp_path / "b"
    scores = json.loads(run_cli("evaluate", *files, "--target", "de", "--json")[1])
    assert scores == kt.evaluate(ours, references, target="de") and "nrefs:2" in scores["signature"]
    assert scores["bleu"] == sacrebleu.corpus_bleu(ours, references).score
    assert scores["chrf"] == sacrebleu.corpus_chrf(ours, references).score


@pytest.mark.parametrize("code", "zh ZH-tw zho_Hans cmn chi yue_Hant cn Chinese".split())
def test_chinese_gets_its_tokeniser_under_any_code(code):
    assert "tok:zh" in kt.evaluate(["火车到站。"], ["火车到达。"], target=code)["signature"]


@pytest.mark.parametrize(
    ("codes", "language"), [("ja-JP jpn_Jpan jp", "ja"), ("KO kor_Hang kr", "ko")]
)
def test_japanese_and_korean_get_theirs_or_the_command_to_install_it(codes, language):
    for code in codes.split():
        try:
            assert f"tok:{language}-mecab" in kt.evaluate(["a"], ["a"], target=code)["signature"]
        except kt.InputError as error:
            assert f"sacrebleu[{language}]" in str(error)
