"""`train`: from settings to a scored model."""

import contextlib
import errno
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from keras_transformer.core.errors import InputError, flag, warn
from keras_transformer.core.presets import PAPER_PRESETS
from keras_transformer.core.progress import announcing, say
from keras_transformer.training.computation import Computation, choose
from keras_transformer.training.corpora import Corpora
from keras_transformer.training.distribution import start_cluster
from keras_transformer.training.distribution.cluster import Cluster
from keras_transformer.training.history import Measure
from keras_transformer.training.plan import Plan
from keras_transformer.training.preparation import prepare_run
from keras_transformer.training.settings import TrainingSettings
from keras_transformer.training.user_code import PAPERS_ADAM, BuildModel, BuildOptimizer, UserCode

if TYPE_CHECKING:
    from keras_transformer.translation.translator import Translator

_BY_CORPUS = ("steps", "tokens_per_step", "warmup_steps", "checkpoint_every")


def train(
    settings: TrainingSettings,
    *,
    build_model: BuildModel | None = None,
    build_optimizer: BuildOptimizer | None = None,
    callbacks: Sequence[Any] = (),
) -> "Translator":
    """Train a model, or resume its run, then translate and score the test set if there is one.

    Everything is written to `settings.output`. Returns the final model. A multilingual one is set
    to its first direction.

    Args:
        settings: What to train, and on which text.
        build_model: Takes a `TransformerConfig` and returns a `Transformer`. For a registered
            subclass, pass its `from_config`.
        build_optimizer: Takes the learning rate schedule and returns a Keras optimizer.
        callbacks: Keras callbacks. For them, each validation ends an epoch, whose logs hold `step`,
            `loss`, `learning_rate`, `val_loss` and `val_bleu` among others. A number that a
            callback adds to those logs goes into log.csv, and `best_by` can name it.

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
    return run_plan(Plan(settings, UserCode(build_model, build_optimizer, callbacks or ())))[0]


def run_plan(plan: Plan) -> tuple["Translator", Cluster]:
    """`train` for a plan. It also returns the cluster, which knows if this process is the chief."""
    cluster, computation = _start(plan)
    from keras_transformer.training.loop import TrainingLoop  # Only now may Keras be imported.

    try:
        with announcing(cluster.is_chief), contextlib.ExitStack() as held:
            cluster.on_chief(lambda: held.enter_context(plan.folder.claim()))
            texts = cluster.on_chief(lambda: prepare_run(plan, computation.precision))
            loop = TrainingLoop(plan, cluster, computation, texts)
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
    """Describe the run that the plan would start. Nothing is written."""
    cluster, computation = _start(plan)
    from keras_transformer.training.fitting import build_model, step_shape

    rows = max(1, round(plan.regime.tokens_per_step / plan.config.max_length))
    shape = step_shape(rows, plan.config.max_length, plan, cluster)
    parameters = build_model(plan, plan.config).count_params()
    facts = {flag(name): value for name, value in plan.options().items() if value is not None}
    if plan.awaits_corpus and plan.settings.steps is None:
        open_ = [x for x in _BY_CORPUS if getattr(plan.settings, x) is None]
        facts |= dict.fromkeys(map(flag, open_), "by the size of the corpus")
    facts |= {name: corpus.name for name, corpus in plan.data._asdict().items() if corpus}
    if plan.is_multilingual:
        facts |= _direction_facts(plan.corpora)
    facts |= {
        "output": plan.folder,
        "parameters": f"{parameters:,}",
        **_recipe_facts(plan, parameters),
        "devices": f"{cluster.describe()}, {computation.describe()}",
        "tokens a step": f"{plan.regime.tokens_per_step:,}: about {shape.describe()}",
    }
    facts |= {x: " ".join(facts[x]) for x in ("--source", "--target") if isinstance(facts[x], list)}
    return "\n".join(f"{name:<23} {value}" for name, value in facts.items())


def _direction_facts(corpora: Corpora) -> dict[str, str]:
    """The dry run's line on each direction. Only these lines need the text to be read."""
    pairs = corpora.by_direction(corpora.sizes)
    shares = corpora.fractions_of_a_step(corpora.sizes)
    return {x.name: f"{pairs[x]:,} pairs, {shares[x]:.1%} of a step" for x in corpora.directions}


def _recipe_facts(plan: Plan, parameters: int) -> dict[str, str]:
    """The dry run's lines on the rate, the optimizer, the corpus, checkpoints and disk space."""
    settings, regime = plan.settings, plan.regime
    adam = "Adam, " + ", ".join(f"{name} {value:g}" for name, value in PAPERS_ADAM.items())
    written = math.ceil(regime.steps / regime.checkpoint_every)
    whole = max(2, settings.keep_checkpoints or 0)
    kept = min(written, max(whole, regime.average_last + 1))
    # Adam has two variables for each weight. With a moving average, the state also holds the
    # averages and the unaveraged weights.
    state = 2 + 2 * bool(settings.moving_average)
    # One more checkpoint exists just before pruning, and `best` and `model` are one copy each.
    copies = min(written, kept + 1) + min(written, whole + 1) * state + 2
    return {
        "peak rate": f"{plan.highest_rate:.3g}",
        "optimizer": "that of build_optimizer" if plan.code.build_optimizer else adam,
        "corpus": "cleaned" if settings.clean else "not cleaned (see --clean)",
        "length limit": f"pairs with a side above {plan.config.max_length} tokens are dropped",
        "checkpoints": f"{written:,} written, the newest {kept} kept",
        "disk": f"up to {copies * 4 * parameters / 1e9:.2g} GB for the run folder",
    }


def _start(plan: Plan) -> tuple[Cluster, Computation]:
    best_by = plan.settings.best_by
    if Measure.parse(best_by).needs_a_callback and not plan.code.callbacks:
        raise InputError(
            f"--best-by is {best_by!r}, but no callback logs that. Choose loss or bleu."
        )
    cluster = start_cluster(plan.settings.devices)
    from keras import backend

    computation = choose(plan, cluster, backend.backend())
    if cluster.is_chief:
        say(f"Devices     {cluster.describe()}, {backend.backend()}, {computation.describe()}")
        if computation.precision == "mixed_float16" and plan.config.overflows_in_float16:
            warn("This model may overflow in float16. Use mixed_bfloat16 or float32.")
        is_large = plan.settings.preset in PAPER_PRESETS and not plan.initial_model
        if cluster.gpu_generation is None and is_large:
            warn(
                f"No GPU was found, and the preset {plan.settings.preset} takes weeks on a CPU. "
                "Try --preset tiny."
            )
    return cluster, computation
