"""Finding a model's likeliest output: by beam search, and exactly (Stahlberg and Byrne 2019)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from tlkit.lab.layers import END, PAD

# From the sentence that each row belongs to, and each row's tokens so far, to the log probabilities of its next token.
Step = Callable[[Tensor, Tensor], Tensor]
AT_A_TIME = 64  # prefixes that exact search extends in one pass


class Hypothesis(NamedTuple):
    ids: list[int]  # without the end
    log_probability: float
    finished: bool = True  # For exact search, this says that the search was complete.


def beam_search(step: Step, longest: Tensor, beams: int, length_penalty: float) -> list[Hypothesis]:
    """Return the best output for each sentence, of at most `longest` tokens with its end. One beam is greedy search."""
    count, device = len(longest), longest.device
    sentence = torch.arange(count, device=device)[:, None].expand(count, beams)
    scores = torch.full((count, beams), -math.inf, device=device)
    scores[:, 0] = 0
    ids, done = sentence.new_zeros(count, beams, 0), scores.isinf()
    finished: list[list[Hypothesis]] = [[] for _ in range(count)]
    while not done.all():
        best = step(sentence[~done], ids[~done]).topk(beams)
        # A beam that is done goes on in one way only, at no cost.
        gains, tokens = scores.new_full((count, beams, beams), -math.inf), sentence.new_full((count, beams, beams), PAD)
        gains[..., 0] = 0
        gains[~done], tokens[~done] = best
        scores, chosen = (scores[..., None] + gains).flatten(1).topk(beams)
        last = tokens.flatten(1).gather(1, chosen)
        ids = torch.cat([ids[sentence, chosen // beams], last[..., None]], 2)
        done = (last == END) | (last == PAD) | scores.isinf() | (ids.shape[2] >= longest[:, None])
        # A finished output is noted at once, as longer prefixes may push it out of the beam.
        new = (last == END) & scores.isfinite()
        for at, own, score in zip(sentence[new].tolist(), ids[new].tolist(), scores[new].tolist(), strict=True):
            finished[at].append(Hypothesis(own[:-1], score))
    return [
        max(own, key=lambda x: x.log_probability / (len(x.ids) + 1) ** length_penalty)
        if own
        else Hypothesis([id for id in ids[at, 0].tolist() if id != PAD], scores[at, 0].item(), False)
        for at, own in enumerate(finished)
    ]


def exact_search(step: Step, sentence: Tensor, longest: int, bound: Hypothesis, most_prefixes: int) -> Hypothesis:
    """Search depth first for an output that is likelier than `bound`, which a beam has found.

    Each token lowers a prefix's probability, so one that has fallen below the best whole output is dropped. If the
    search stops at `most_prefixes`, its result is the best so far, and not `finished`.
    """
    best = bound if bound.finished else Hypothesis([], -math.inf)
    stack, work = [(sentence.new_zeros(1, 0), torch.zeros(1, device=sentence.device))], 0
    while stack:
        prefixes, scores = stack.pop()
        prefixes, scores = prefixes[scores > best.log_probability], scores[scores > best.log_probability]
        if not len(scores):
            continue
        if (work := work + len(scores)) > most_prefixes:
            return best._replace(finished=False)
        totals = scores[:, None] + step(sentence.expand(len(scores)), prefixes)
        score, row = totals[:, END].max(0)
        if score > best.log_probability and prefixes[row].tolist() != best.ids:
            best = Hypothesis(prefixes[row].tolist(), score.item())
        elif best.log_probability == -math.inf:
            best = Hypothesis([], score.item())
        totals[:, END] = -math.inf
        if prefixes.shape[1] + 1 < longest:
            rows, tokens = (totals > best.log_probability).nonzero().T
            order = totals[rows, tokens].argsort(descending=True)[: most_prefixes - work + 1]
            for part in reversed(order.split(AT_A_TIME)):
                stack.append(
                    (torch.cat([prefixes[rows[part]], tokens[part, None]], 1), totals[rows[part], tokens[part]])
                )
    return best
