"""The rule that every reader keeps: what it passes over is counted, and among two labels the user chooses."""

from collections.abc import Iterable, Sequence

from tlkit.data.findings import UNREAD, Finding, Remark
from tlkit.errors import TlkitError, listing, quoted, suggestion


def unread(what: str) -> Remark:
    """Return the remark for one annotation that is passed over. Those with the same words are counted together."""
    return Remark(UNREAD, f"{what} is not read.")


def unread_beside(read: Iterable[object], others: Iterable[object], noun: str, where: str) -> list[Finding]:
    """Return the finding for the columns, controls or layers that stand beside those that the labels come from."""
    if not (others := list(others)):
        return []
    message = (
        f"the labels are read from the {noun} {listing(read)}, not {listing(others)}. To read other labels, "
        "name them with --label-column."
    )
    return [Finding("other_labels", message, [where], len(others))]


def only_candidate(candidates: Sequence[str], noun: str, where: str, *, joins: bool = False) -> str | None:
    """Return the one thing that could hold the labels, if there is any. `joins` says that several can be read."""
    if len(candidates) > 1:
        together = f", or read them together with --label-column {','.join(candidates)}" * joins
        raise TlkitError(
            f"{where}: the {noun}s {listing(candidates)} could each be the labels. "
            f"Choose one with --label-column{together}."
        )
    return next(iter(candidates), None)


def named_candidates(chosen: str, candidates: Sequence[str], noun: str, where: str, *, joins: bool) -> list[str]:
    """Return those that --label-column names: one or, if several can be read, a list with commas."""
    known = {name.casefold(): name for name in candidates} | {name: name for name in candidates}
    names = [name.strip() for name in chosen.split(",")] if joins and chosen not in known else [chosen]
    for name in names:
        if name not in known and name.casefold() not in known:
            raise TlkitError(
                f"{where} has no {noun} {quoted(name)} for this task; it has {listing(candidates)}."
                f"{suggestion(name, candidates)} Name one of those with --label-column."
            )
    return [known.get(name) or known[name.casefold()] for name in names]
