from hypothesis import given
from hypothesis import strategies as st
from seqeval import scheme as seqeval

from tlkit.data.examples import Example
from tlkit.data.tagging.schemes import ill_formed, scheme_of, well_formed
from tlkit.data.tagging.tags import Span, iob2, spans

SCHEMES = ["IOB1", "IOB2", "IOBES", "BILOU"]


def written(runs, scheme):
    tags, previous = [], None
    for kind, size in runs:
        prefixes = {
            "IOB1": ("B" if kind == previous else "I") + "I" * (size - 1),
            "IOB2": "B" + "I" * (size - 1),
            "IOBES": "S" if size == 1 else "B" + "I" * (size - 2) + "E",
            "BILOU": "U" if size == 1 else "B" + "I" * (size - 2) + "L",
        }[scheme]
        tags += [f"{prefix}-{kind}" if kind else "O" for prefix in prefixes]
        previous = kind
    return tags


RUNS = st.lists(st.tuples(st.sampled_from([None, "A", "creative-work"]), st.integers(1, 4)), max_size=8)


@given(RUNS, st.sampled_from(SCHEMES))
def test_every_scheme_comes_back_as_the_same_entities(runs, scheme):
    starts = [sum(size for _, size in runs[:at]) for at in range(len(runs))]
    entities = [Span(kind, start, start + size) for (kind, size), start in zip(runs, starts, strict=True) if kind]
    example = Example(written=written(runs, scheme))
    assert spans(example.written) == entities
    assert iob2(entities, len(example.written)) == written(runs, "IOB2")
    assert not ill_formed(example, scheme) and not ill_formed(example, scheme_of([example]))


@given(st.data(), st.sampled_from([("IOB2", "BI"), ("IOBES", "BIES"), ("BILOU", "BILU")]))
def test_well_formed_entities_are_those_of_seqevals_strict_mode(data, case):
    scheme, prefixes = case
    tags = data.draw(st.lists(st.sampled_from(["O", *(f"{p}-{kind}" for p in prefixes for kind in "AB")]), max_size=10))
    expected = [(x.tag, x.start, x.end) for x in seqeval.Tokens(tags, getattr(seqeval, scheme)).entities]
    assert [span for span in spans(tags) if well_formed(span, tags, scheme)] == expected
