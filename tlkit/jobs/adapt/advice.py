"""What to do after `adapt`: which model to use, and what would settle an unclear verdict."""

import math
from statistics import stdev
from typing import Any

from scipy import stats

from tlkit.metrics.intervals import LEVEL
from tlkit.reports.summaries import BETTER, UNCLEAR, WORSE, compared_decimals, compared_score

MOST_SEEDS, MOST_GROWTH = 30, 30  # More seeds than this, or a scored set so many times larger, is not advised.
AFTER_COLLAPSE = "Try a lower --learning-rate, more --epochs or more labelled rows."


def _seed_margin(spread: float, seeds: int) -> float:
    """Return the part of an interval's half width that comes from the seeds."""
    return float(stats.t.ppf((1 + LEVEL) / 2, seeds - 1)) * spread / math.sqrt(seeds)


def to_settle(base: dict[str, Any], other: dict[str, Any], examples: int) -> dict[str, int] | None:
    """Return the seeds and the examples at which the measured difference would be clear, or None if too many."""
    seeds, gap, (low, high) = len(other["scores"]), abs(other["difference"]), other["interval"]
    spread = stdev(x - y for x, y in zip(other["scores"], base["scores"], strict=True))
    from_examples = math.sqrt(max(((high - low) / 2) ** 2 - _seed_margin(spread, seeds) ** 2, 0))
    for more in range(seeds + 1, MOST_SEEDS + 1):
        if math.hypot(from_examples, _seed_margin(spread, more)) < gap:
            return {"seeds": more, "examples": examples}
    for more in range(seeds, MOST_SEEDS + 1):  # Seeds and examples each get half of what the difference allows.
        if (left := gap**2 - _seed_margin(spread, more) ** 2) > gap**2 / 2 and from_examples**2 / left <= MOST_GROWTH:
            return {"seeds": more, "examples": math.ceil(float(f"{1.05 * examples * from_examples**2 / left:.2g}"))}
    return None


def advice(compared: dict[str, Any], best: str, stages: dict[str, Any], collapsed: dict[str, int]) -> dict[str, Any]:
    """Return the advice as figures and as sentences.

    `best` is the model with the best mean on dev, and `collapsed` counts each model's runs that learned nothing.
    """
    base, *others = compared["systems"]
    # Where no pretrained model is the best on dev, the one that comes nearest is discussed.
    rival = min(others, key=lambda x: (x["name"] != best, abs((x["dev"] or 0) - (base["dev"] or 0))))
    name, score, (low, high) = rival["name"], compared_score(compared), rival["interval"]
    minutes = sum(stages[x]["minutes"] for x in {name, "dapt" if name == "both" else name})
    digits = compared_decimals(compared)
    cost = f"changes {score} by {rival['difference']:+.{digits}f} for {minutes:,.1f} minutes of pretraining"
    if best == base["name"]:
        first = f"Use base, which this folder opens as: no pretraining beat it on dev. The nearest, {name}, {cost}."
    else:
        first = (
            f"Use {name}, which this folder opens as, and which is the best on dev. It {cost}"
            + {
                BETTER: f". To fine-tune again, start from pretrained/{name}.",
                UNCLEAR: ", which may be chance.",
                WORSE: ", so dev and test disagree. Check that they are of the same kind of text.",
            }[rival["verdict"]]
        )
    seeds, margin = len(rival["scores"]), (high - low) / 2
    size = f"{compared['examples']:,} {compared['split']} examples and {seeds} seed{'s' * (seeds > 1)}"
    lines, needed = [first, f"With {size}, a gain under about {margin:.2g} could not have been shown."], None
    if rival["verdict"] == UNCLEAR and seeds > 1 and base["seeds"] == rival["seeds"]:
        needed = to_settle(base, rival, compared["examples"])
        lines.append(_settling(name, needed, seeds, compared))
    if (kept := stages.get("dapt", {}).get("selection")) and 2 * kept["kept"] < kept["of"]:
        lines.append(f"The budget covered {kept['kept'] / kept['of']:.0%} of the corpus. --total-minutes can raise it.")
    if all(collapsed[x["name"]] == len(x["seeds"]) for x in compared["systems"]):
        lines, needed = [f"Every run collapsed, so these scores say nothing about pretraining. {AFTER_COLLAPSE}"], None
    elif lost := collapsed[base["name"]] + collapsed[name]:
        runs = f"{lost} of the {len(base['seeds']) + seeds} runs of base and {name}"
        lines.insert(1, f"{runs} collapsed, which alone may explain the difference. {AFTER_COLLAPSE}")
    figures = {"use": best, "about": name, "gain": rival["difference"], "pretraining_minutes": minutes}
    return figures | {"smallest_gain": margin, "to_settle": needed, "lines": lines}


def _settling(name: str, needed: dict[str, int] | None, seeds: int, compared: dict[str, Any]) -> str:
    if needed is None:
        return (
            f"The difference of {name} is too small for more seeds or examples to settle. For a gain, find more text "
            "that is like the task's own, or pretrain for longer."
        )
    remedies = [f"--seeds {needed['seeds']}"] * (needed["seeds"] > seeds)
    if needed["examples"] > compared["examples"]:
        remedies.append(f"a {compared['split']} set of about {needed['examples']:,} examples")
    remedy = " with ".join(remedies) or f"--seeds {2 * seeds}"
    return f"If the difference of {name} holds, {remedy} would settle it."
