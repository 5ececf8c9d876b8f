"""`train`: from settings to a scored model."""

import contextlib
import errno
from typing import TYPE_CHECKING

from keras_transformer.errors import InputError, flag, say, warn
from keras_transformer.presets import PAPER_PRESETS
from keras_transformer.training.distribution import start_cluster
from keras_transformer.training.distribution.cluster import Cluster
from keras_transformer.training.plan import Plan
from keras_transformer.training.preparation import prepare_run
from keras_transformer.training.settings import TrainingSettings

if TYPE_CHECKING:
    from keras_transformer.translator import Translator

_BY_CORPUS = ("steps", "tokens_per_step", "warmup_steps", "checkpoint_every")


def train(settings: TrainingSettings) -> "Translator":
    """Train a model, or resume its run, then translate and score the test set if there is one.

    Everything is written to `settings.output`. Returns the final, averaged model.

    Example:
        >>> with open("pairs.csv", "w") as file:
        ...     for row in ("en,de", "A dog.,Ein Hund.", "A cat.,Eine Katze."):
        ...         print(row, file=file)
        >>> settings = TrainingSettings(
        ...     source="en", target="de", train=["pairs.csv"], output="run", preset="tiny", steps=1
        ... )
        >>> len(train(settings).translate(["A dog."]))
        1
    """
    return run_plan(Plan(settings))[0]


def run_plan(plan: Plan) -> tuple["Translator", Cluster]:
    """`train` for a plan. It also returns the cluster, which knows if this process is the chief."""
    cluster = _start(plan)
    from keras_transformer.training.loop import TrainingLoop  # Only now may Keras be imported.

    try:
        with contextlib.ExitStack() as held:
            cluster.on_chief(lambda: held.enter_context(plan.folder.claim()))
            texts = cluster.on_chief(lambda: prepare_run(plan))
            loop = TrainingLoop(plan, cluster, texts)
            loop.train()
            return loop.finish(), cluster
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"The disk is full ({error}). Any checkpoint in {plan.folder} is whole: "
            "free some space there and in --cache-dir, and run the same command again."
        ) from error


def dry_run(plan: Plan) -> str:
    """Describe the run that the plan would start. No text is read, and nothing is written."""
    cluster = _start(plan)
    from keras_transformer.model.transformer import Transformer
    from keras_transformer.training.fitting import step_shape

    rows = max(1, round(plan.regime.tokens_per_step / plan.config.max_length))
    shape = step_shape(rows, plan, cluster)
    precision = cluster.precision(plan.settings.precision, plan.config)
    facts = {flag(name): value for name, value in plan.options().items() if value is not None}
    if plan.awaits_corpus and plan.settings.steps is None:
        open_ = [x for x in _BY_CORPUS if getattr(plan.settings, x) is None]
        facts |= dict.fromkeys(map(flag, open_), "by the size of the corpus")
    facts |= {name: corpus.name for name, corpus in plan.data._asdict().items() if corpus}
    facts |= {
        "output": plan.folder,
        "parameters": f"{Transformer.from_config(plan.config).count_params():,}",
        "devices": f"{cluster.describe()}, {precision}",
        "tokens a step": f"{plan.regime.tokens_per_step:,}: about {shape.describe()}",
    }
    return "\n".join(f"{name:<24}{value}" for name, value in facts.items())


def _start(plan: Plan) -> Cluster:
    cluster = start_cluster(plan.settings.devices)
    if cluster.is_chief:
        from keras import backend

        precision = cluster.precision(plan.settings.precision, plan.config)
        say(f"Devices     {cluster.describe()}, {backend.backend()}, {precision}")
        if precision == "mixed_float16" and plan.config.overflows_in_float16:
            warn("This model may overflow in float16. Use mixed_bfloat16 or float32.")
        is_large = plan.settings.preset in PAPER_PRESETS and not plan.initial_model
        if cluster.gpu_generation is None and is_large:
            warn(
                f"No GPU was found, and the preset {plan.settings.preset} takes weeks on a CPU. "
                "Try --preset tiny."
            )
    return cluster
