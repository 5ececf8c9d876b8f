import itertools
import json
import subprocess
import sys

from tests.helpers import backend_free, synthetic


@backend_free
def test_intervals_and_p_values_are_those_of_sacrebleus_own_command(run_cli, tmp_path):
    references = [target for _, target in synthetic().test.pairs[:60]]
    paths = {name: tmp_path / name for name in ("references", "a", "b")}
    for path, wrong in zip(paths.values(), ("?", "der", "e"), strict=True):
        path.write_text("".join(line.replace(wrong, "x") + "\n" for line in references), "utf-8")
    command = ["evaluate", "--references", paths["references"], "--target", "de", "--hypotheses"]
    ours = json.loads(run_cli(*command, paths["a"], paths["b"], "--json")[1])
    arguments = [paths["references"], "-i", paths["a"], paths["b"], "-m", "bleu", "chrf"]
    options = "--paired-bs --format text --width 4".split()
    theirs = subprocess.check_output(
        [sys.executable, "-m", "sacrebleu", *arguments, *options]
    ).decode()
    for row, metric in itertools.product(ours["systems"], ("bleu", "chrf")):
        score, mean, interval, p_value = (
            row[metric + part] for part in ("", "_mean", "_interval", "_p_value")
        )
        assert f"{score:.4f} ({mean:.4f} ± {interval:.4f})" in theirs
        assert p_value is None or f"(p = {p_value:.4f})" in theirs
    assert ours["bleu"] == ours["systems"][0]["bleu"] and ours["systems"][1]["bleu_p_value"] < 0.01
    assert (
        f"± {ours['systems'][0]['bleu_interval']:.2f}"
        in run_cli(*command, paths["a"], "--confidence")[1]
    )
