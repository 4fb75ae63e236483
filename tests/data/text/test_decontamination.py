import pytest

from tlkit.data.examples import Example
from tlkit.data.text.decontamination import Decontaminator

LONG = "Our parser reads each sentence twice and keeps the second reading unless the first one scores far higher"
DEV = [
    Example(LONG),
    Example("It was not a good film .", pair="No thanks"),
    Example("\u6211\u4eec\u660e\u5929\u53bb\u5317\u4eac"),
]


@pytest.mark.parametrize(
    ("text", "left", "words"),
    [
        (f"Before. {LONG.upper()}! After.", "Before. After.", 18),
        (f"They say {' '.join(LONG.split()[2:16])} too", "They say too", 14),
        ("it was not a\n good film, sadly", "sadly", 6),
        ("Tea? No, thanks. Bye", "Tea? Bye", 2),
        ("(No thanks)", "", 2),
        ("\u4ed6\u8bf4\u6211\u4eec\u660e\u5929\u53bb\u5317\u4eac", "\u4ed6\u8bf4", 7),
        ("No thanks to him, our parser reads each sentence twice", None, 0),
    ],
)
def test_scored_text_is_cut_out_and_counted(text, left, words):
    cleaner = Decontaminator(DEV)
    assert cleaner(text) == (text if left is None else left)
    assert (cleaner.removed.words, cleaner.removed.places) == (words, bool(words))


def test_accents_match_however_they_are_stored():
    assert Decontaminator([Example("Un caf\u00e9")])("Bon. Un cafe\u0301.") == "Bon."


def test_fragments_of_a_test_set_leave_the_corpus_untouched():
    cleaner, text = (
        Decontaminator([Example("5 ."), Example("B .")]),
        "It fell by 13.5%. They got 2 mg/kg b.w. See Fig. 5. B. ovis",
    )
    assert cleaner(text) == text and not cleaner.removed.places
