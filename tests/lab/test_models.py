"""What makes each system that system, against a computation that does not use its code."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch import nn

from tlkit.lab import evolved
from tlkit.lab.back_translation import BackTranslatingModel, noisy
from tlkit.lab.gru import GruModel, in_both_directions
from tlkit.lab.images.aligner import best_alignment, pair_scores, ranking_losses
from tlkit.lab.images.captioner import CaptionerModel
from tlkit.lab.layers import END, PAD, Context, FeedForward, Stack, linear, sinusoids
from tlkit.lab.mask_predict import MaskedModel
from tlkit.lab.search import Hypothesis, beam_search, exact_search
from tlkit.lab.transformer import TransformerModel, TransformerOptions
from tlkit.lab.transformer_xl import RelativeAttention, XlModel
from tlkit.lab.translation import BACK, MASK, START
from tlkit.lab.universal import Recurrence

SOURCE, WRITTEN = (
    torch.tensor([[5, 6, 7, 8, END], [7, END, PAD, PAD, PAD]]),
    torch.tensor([[START, 6, 5], [START, 8, 8]]),
)
close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        yield


def transformer(kind=TransformerModel, tokens=9, **changes):
    options = {"width": 8, "inner_width": 16, "heads": 2, "depth": 2, "dropout": 0} | changes
    return kind(tokens, 12, TransformerOptions(**options)).eval()


def states(model, source=SOURCE, written=WRITTEN):
    return model.decode(written, *model.encode(source)[:2])[0]


def copy_attention(ours, theirs):
    parts = (ours.query, ours.key or ours.query, ours.value)
    theirs.in_proj_weight[:], theirs.in_proj_bias[:] = (
        torch.cat([getattr(x, name) for x in parts]) for name in ("weight", "bias")
    )
    theirs.out_proj.load_state_dict(ours.output.state_dict())


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("changes", [{}, {"shared_keys": True, "stretch": 3}])
def test_the_transformer_is_pytorchs(changes):
    ours, theirs = transformer(**changes), nn.Transformer(8, 2, 2, 2, 16, 0, batch_first=True, norm_first=True)
    for stack, layers, names in (
        (ours.encoder, theirs.encoder.layers, ["self_attn"]),
        (ours.decoder, theirs.decoder.layers, ["self_attn", "multihead_attn"]),
    ):
        sublayers = iter(stack.sublayers)
        for layer in layers:
            for name in names:
                copy_attention(next(sublayers), getattr(layer, name))
            _, first, _, second = next(sublayers)
            layer.linear1, layer.linear2 = first, second
    wave = lambda at, i: (math.cos if i % 2 else math.sin)(at / changes.get("stretch", 1) / 10_000 ** (i // 2 / 4))  # noqa: E731
    source, written = (
        ours.embedding(ids) * 8**0.5 + torch.tensor([[wave(at, i) for i in range(8)] for at in range(ids.shape[1])])
        for ids in (SOURCE, WRITTEN)
    )
    masks = {"src_key_padding_mask": SOURCE == PAD, "memory_key_padding_mask": SOURCE == PAD}
    close(states(ours), theirs(source, written, tgt_mask=theirs.generate_square_subsequent_mask(3), **masks))


@pytest.mark.parametrize(
    ("changes", "encoder", "decoder"),
    [
        ({"feed_forward": "none"}, "ss", "scsc"),
        ({"feed_forward": "encoder"}, "sfsf", "scsc"),
        ({"feed_forward": "decoder"}, "ss", "scfscf"),
        ({"encoder_order": "ssff", "decoder_order": "scscff"}, "ssff", "scscff"),
    ],
)
def test_the_sublayers_are_those_that_were_asked_for(changes, encoder, decoder):
    model = transformer(**changes)
    for stack, order in ((model.encoder, encoder), (model.decoder, decoder)):
        assert "".join("f" if isinstance(x, FeedForward) else "sc"[x.across] for x in stack.sublayers) == order


@pytest.mark.parametrize(
    "make",
    [
        lambda: transformer(positions="learned"),
        lambda: transformer(cells="evolved"),
        lambda: transformer(cells="universal", depth=5),
        lambda: GruModel(9, 8, 0, True),
        lambda: GruModel(9, 8, 0, False),
    ],
)
def test_no_model_sees_padding_or_the_future_and_each_sees_its_source(make):
    model = make()
    close(states(model)[1, :2], states(model, SOURCE[1:, :2], WRITTEN[1:, :2])[0])
    assert not torch.allclose(states(model), states(model, SOURCE.flip(0)), atol=1e-3)


def test_an_evolved_encoder_cell_is_the_papers_figure():
    gated, branches, attention, last = cell = evolved.encoder_cell(8, 32, 2)
    x, context, f = torch.randn(1, 12, 8), Context(torch.ones(1, 12, dtype=torch.bool)), nn.functional
    found = Stack(cell, 0)(x, context)[0]
    left, right = gated.both(f.layer_norm(x, [8])).chunk(2, -1)
    x = x + left * right.sigmoid()
    normed, narrow = f.layer_norm(x, [8]), branches.narrow.mix
    both = branches.wide(normed).relu()
    both[..., :4] += f.conv1d(normed.mT, narrow.weight.view(4, 8, 3), narrow.bias, padding=1).mT.relu()
    x[..., :4] += branches.last.mix(
        f.conv1d(f.layer_norm(both, [32]).mT, branches.last.filters, padding=4, groups=32).mT
    )
    x = x + attention(x, context)
    close(found, x + last(x))


def test_adaptive_halting_is_that_of_each_position_by_itself():
    block, x, positions = Stack([FeedForward(8, 16)], 0), torch.randn(1, 30, 8), sinusoids(torch.arange(30), 8)
    recurrence, expected, costs = Recurrence(block, 8, 5, 1.0), [], []
    for state, position in zip(x[0], positions, strict=True):
        left, result = 1.0, 0
        for step in range(1, 6):
            state = block((state + position + sinusoids(torch.tensor(step), 8))[None], None)[0][0]
            halting = recurrence.halting(nn.functional.layer_norm(state, [8])).sigmoid().item()
            if halting > left - 0.01 or step == 5:
                break
            left, result = left - halting, result + halting * state
        expected.append(result + left * state)
        costs.append(step + left)
    found, cost = recurrence(x, Context(torch.ones(1, 30, dtype=torch.bool)), positions)
    close(found[0], torch.stack(expected))
    assert cost.item() == pytest.approx(np.mean(costs)) and len({int(x) for x in costs}) > 1


def test_two_directions_are_pytorchs_bidirectional_gru():
    theirs, x = nn.GRU(4, 4, batch_first=True, bidirectional=True), torch.randn(2, 5, 4)
    ways = [nn.GRU(4, 4, batch_first=True) for _ in range(2)]
    for way, ending in zip(ways, ("", "_reverse"), strict=True):
        way.load_state_dict({name: theirs.state_dict()[name + ending] for name in way.state_dict()})
    close(torch.cat(in_both_directions(*ways, x, SOURCE != PAD), -1)[1, :2], theirs(x[1, :2])[0])


@pytest.mark.parametrize("attention", [True, False])
def test_only_a_gru_with_attention_reads_the_middle_of_its_memory(attention):
    model = GruModel(9, 8, 0, attention)
    memory, real, _ = model.encode(SOURCE[:1])
    changed = memory.index_fill(1, torch.tensor([2]), 0.5)
    assert torch.equal(*(model.decode(WRITTEN[:1], x, real)[0] for x in (memory, changed))) != attention


def test_transformer_xl_with_full_memory_is_one_long_pass():
    model, ids = XlModel(9, 8, 16, 2, 3, 0), torch.randint(1, 9, (2, 23))
    whole = model.states(ids, 23, 0)
    close(model.states(ids, 4, 23), whole)
    close(model.states(ids, 4, 0)[:, 4:8], model.states(ids[:, 4:8], 4, 0))
    assert not torch.allclose(model.states(ids, 4, 4), whole, atol=1e-3)


def test_relative_attention_has_the_papers_four_terms():
    layer, x = RelativeAttention(4, 1), torch.randn(1, 5, 4)
    u, v = layer.content_bias.normal_(), layer.distance_bias.normal_()
    seen = layer.norm(x)[0]
    query, scores = layer.query(seen[3]), []
    for at in range(4):
        key, distance = layer.key(seen[at]), layer.distance(sinusoids(torch.tensor(3 - at), 4))
        scores.append((query @ key + query @ distance + u @ key + v @ distance) / 2)
    close(layer(x, 2, None)[0, 0], layer.output(torch.stack(scores).softmax(0) @ layer.value(seen[:4])))


def random_step(seed):
    """Each prefix has its own probabilities of the end and of three tokens."""

    def step(rows, prefixes):
        shares = [np.random.default_rng([seed, *x]).dirichlet([0.15, 0.4, 0.4, 0.4]) + 1e-9 for x in prefixes.tolist()]
        return torch.tensor(np.array([[0, *x] for x in shares]), dtype=torch.float32).log()

    return step


def test_exact_search_is_enumeration_and_finds_what_greedy_search_misses():
    misses, one = 0, torch.tensor([0])
    for seed in range(12):
        step, scores = random_step(seed), {}
        for ids in (x for length in range(4) for x in itertools.product((2, 3, 4), repeat=length)):
            scores[ids] = sum(
                step(one, torch.tensor([ids[:at]], dtype=torch.long))[0, id].item() for at, id in enumerate((*ids, END))
            )
        best = max(scores, key=scores.get)
        (greedy,) = beam_search(step, torch.tensor([4]), 1, 0)
        assert exact_search(step, one, 4, greedy, 1000) == (list(best), pytest.approx(scores[best], abs=1e-5), True)
        misses += greedy.ids != list(best)
        for beam in beam_search(step, torch.tensor([4, 4]), 3, 0):
            assert not beam.finished or beam.log_probability == pytest.approx(scores[tuple(beam.ids)], abs=1e-5)
    assert misses > 2 and not exact_search(random_step(0), one, 4, Hypothesis([2], -99), 1).finished


def test_a_beam_keeps_the_likeliest_finished_output_that_it_has_seen():
    """The empty output is the second beam after one step, and two longer prefixes then push it out."""
    shares = torch.tensor([[0, 0.1, 0.9, 0], [0, 0, 0.5, 0.5], [0, 0.1, 0.45, 0.45]])
    step = lambda rows, prefixes: shares[prefixes.shape[1]].log().expand(len(rows), -1)  # noqa: E731
    assert beam_search(step, torch.tensor([3]), 2, 0) == [([], pytest.approx(math.log(0.1)), True)]


def test_mask_predict_is_the_papers_loop_for_one_sentence():
    model = transformer(MaskedModel)
    found = model.mask_predict(SOURCE, WRITTEN[:, 0], 3, 2)
    for source, own in zip((SOURCE[:1], SOURCE[1:, :2]), found, strict=True):
        candidates = []
        for length in (model.length(model.encode(source)[0][0, -1])[1:].topk(2).indices + 1).tolist():
            tokens, scores, masked = [MASK] * length, [0.0] * length, range(length)
            for done in (1, 2, 3):
                given = [MASK if at in masked else id for at, id in enumerate(tokens)]
                predicted = model.logits(states(model, source, torch.tensor([[START, *given]]))[0, 1:]).log_softmax(-1)
                for at in masked:
                    scores[at], tokens[at] = max((predicted[at, id].item(), id) for id in range(5, 9))
                masked = np.argsort(scores)[: length * (3 - done) // 3].tolist()
            candidates.append((np.mean(scores), tokens))
        assert own.ids == max(candidates)[1]


def test_back_translation_trains_on_the_models_own_greedy_output():
    model, ids = transformer(BackTranslatingModel), [BACK]
    while len(ids) <= 8 and ids[-1] != END:
        ids.append(model.log_probabilities(states(model, SOURCE[:1], torch.tensor([ids]))[0, -1]).argmax().item())
    batch = {
        "written": WRITTEN,
        "rows": torch.tensor([0, 1]),
        "positions": torch.tensor([1, 1]),
        "targets": torch.tensor([5, 8]),
    }
    found = model(
        batch | {"source": SOURCE, "through": torch.tensor([BACK, PAD]), "allowed": torch.ones(2, 9, dtype=torch.bool)}
    )
    made = torch.tensor([[id for id in ids[1:] if id != END] + [END]])
    expected = [
        -model.logits(states(model, x, WRITTEN[at, None])[0, 1]).log_softmax(-1)[id]
        for at, x, id in ((0, made, 5), (1, SOURCE[1:], 8))
    ]
    close(found, torch.stack(expected))


def test_noise_drops_a_tenth_and_moves_no_token_far():
    ids = noisy(np.arange(20_000), np.random.default_rng(0))
    assert len(ids) == pytest.approx(18_000, rel=0.01) and (np.maximum.accumulate(ids) - ids).max() == 3


@pytest.mark.parametrize("beta", [0, 0.7, 50])
def test_the_alignment_is_brute_forces(beta):
    for products in np.random.default_rng(0).normal(size=(5, 5, 3)):
        worth = lambda path: products[range(5), path].sum() + beta * (np.diff(path) == 0).sum()  # noqa: B023, E731
        assert best_alignment(products, beta) == list(max(itertools.product(range(3), repeat=5), key=worth))


def test_the_ranking_loss_is_the_papers_sum():
    regions, words, real = torch.randn(3, 4, 6), torch.randn(3, 5, 6), torch.arange(5) < torch.tensor([[5], [2], [3]])
    s = [[sum(max(v @ word for v in image) for word in words[at][real[at]]) for at in range(3)] for image in regions]
    pairs = itertools.permutations(range(3), 2)
    expected = sum(max(0, s[k][m] - s[k][k] + 1) + max(0, s[m][k] - s[k][k] + 1) for k, m in pairs)
    close(ranking_losses(pair_scores(regions, words, real), torch.eye(3, dtype=torch.bool)).sum(), expected)


def test_the_captioner_is_an_rnn_whose_first_state_holds_the_image():
    model, image, theirs = (
        CaptionerModel(9, 6, 4, 0),
        torch.randn(2, 6),
        nn.RNN(4, 4, nonlinearity="relu", bias=False, batch_first=True),
    )
    theirs.weight_ih_l0[:], theirs.weight_hh_l0[:] = model.word.weight, model.recurrent.weight
    first = model.image(image) @ model.recurrent.weight.inverse().T
    close(states(model, image), model.output(theirs(model.embedding(WRITTEN) * 2, first[None])[0]))


def test_rounded_rows_change_no_product():
    x, weight = torch.randn(3, 7, 8), torch.randn(5, 8)
    with torch.autocast("cpu", torch.bfloat16):
        close(linear(x, weight), x @ weight.T)
