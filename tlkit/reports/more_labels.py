"""The report's answer to whether more labels would help, and for which classes."""

from typing import Any

from tlkit.reports.pages import Section

FLAT = 0.01  # the gain from twice the rows, below which it is not worth labelling them


def curve_section(curve: dict[str, Any]) -> Section:
    (half, whole), (before, after) = curve["rows"][-2:], curve["macro_f1"][-2:]
    if after - before >= FLAT:
        verdict = "Probably. Doubling the rows again usually gains a little less than the last doubling did."
    else:
        verdict = (
            "Little, if the new rows are like the ones that you have. Check the labels of the misclassified "
            "rows, or try a larger model."
        )
    paragraphs = [
        f"From {half:,} rows to {whole:,}, macro F1 goes from {before:.2f} to {after:.2f}. Would more help? {verdict}",
        "This learning curve comes from quick classifiers on the starting model's frozen embeddings, each "
        "scored on rows that it had not seen. Read it for the trend only: the fine-tuned model usually "
        "scores higher.",
    ]
    needy = [[x["label"], f"{x['rows']:,}", f"{x['f1']:.2f}", x["confused_with"] or ""] for x in curve["classes"]]
    table = [["label more of", "rows now", "F1 of the quick fit", "most confused with"], *needy]
    return Section("Would more labels help?", paragraphs, [table] if needy else [])
