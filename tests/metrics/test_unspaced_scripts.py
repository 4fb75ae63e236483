from random import Random

import pytest
import sacrebleu

from tlkit.metrics.scores import question_scores, text_scores
from tlkit.metrics.tallies import output_tally


def test_each_character_of_an_answer_counts_in_a_script_without_spaces():
    assert question_scores(["在城南图书馆\u3002"], [["城南图书馆"]]) == {"exact_match": 0, "f1": pytest.approx(10 / 11)}
    assert question_scores(["8点 iPhone"], [["8 点iphone"]])["exact_match"] == 1


@pytest.mark.parametrize(
    ("output", "target", "tokenizer"),
    [
        ("他在城南图书馆里工作了三年", "他在城南图书馆工作了三年", "zh"),
        ("ฉันไปตลาดเมื่อวาน", "ฉันไปตลาดเมื่อวานนี้", "char"),
        ("He works at the town library.", "He works at the city library.", "13a"),
    ],
)
def test_bleu_has_sacrebleus_tokenizer_for_the_language(output, target, tokenizer):
    expected = sacrebleu.corpus_bleu([output], [[target]], tokenize=tokenizer).score
    assert text_scores([output], [target])["bleu"] == output_tally([output], [target]).scores()["bleu"] == expected > 0


def test_summed_counts_give_sacrebleus_bleu_and_chrf():
    random, words = Random(0), ["a", "the", "river", "bank,", "ran.", "Öl"]
    for rows in (1, 2, 40):
        outputs, targets = (
            [" ".join(random.choices(words, k=random.randint(0, 9))) for _ in range(rows)] for _ in range(2)
        )
        found = output_tally(outputs, targets).scores()
        assert found["bleu"] == pytest.approx(sacrebleu.corpus_bleu(outputs, [targets]).score)
        assert found["chrf"] == pytest.approx(sacrebleu.corpus_chrf(outputs, [targets]).score)
