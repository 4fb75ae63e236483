"""The report's answer to whether more labels would help, and for which classes."""

from typing import Any

from tlkit.reports.pages import Section

FLAT = 0.01  # the gain from twice the rows, below which it is not worth labelling them


def curve_section(curve: dict[str, Any]) -> Section:
    (half, whole), (before, after) = curve["rows"][-2:], curve["macro_f1"][-2:]
    if after - before >= FLAT:
        verdict = "Probably. Twice as many rows usually add a little less than that again."
    else:
        verdict = "Little, if they are like those that you have. Check the labels of the errors, or try a larger model."
    paragraphs = [
        f"From {half:,} rows to {whole:,}, macro F1 goes from {before:.2f} to {after:.2f}. Would more help? {verdict}",
        "These are quick fits on the starting model's frozen vectors, each scored on rows that it had not seen. Read "
        "the slope and not the height: the fine-tuned model is usually better.",
    ]
    needy = [[x["label"], f"{x['rows']:,}", f"{x['f1']:.2f}", x["confused_with"] or ""] for x in curve["classes"]]
    table = [["label more of", "rows now", "F1 of the quick fit", "most confused with"], *needy]
    return Section("Would more labels help?", paragraphs, [table] if needy else [])
