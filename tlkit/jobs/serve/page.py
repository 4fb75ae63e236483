"""The server's page, on which someone types a text and sees the answer."""

from base64 import b64encode
from hashlib import sha256

from starlette.responses import HTMLResponse

from tlkit.data.tables import kinds
from tlkit.prediction.predictor import Predictor
from tlkit.reports.pages import template


def page(predictor: Predictor, name: str, *, searches: bool = False) -> HTMLResponse:
    """Return the page. Its policy lets it run its own script alone, and ask nobody but this server."""
    task, script = predictor.task, template("serve.js").render()
    if task.label_kind is kinds.CHOICE:
        second = "The choices, one on each line"
    elif task.label_kind.needs_table:
        second = "The context"
    else:
        second = "The second text" * bool(predictor.pretrained.record.pairs)
    may_have_second = not second and predictor.pretrained.record.pairs is None and task.predicting.explains
    if task.training.trains_vectors and not searches:
        second = "A second text, for the cosine of the two"
    html = template("serve.html").render(
        searches=searches,
        name=name,
        task=task.name,
        second=second
        or "A second text, if the model reads pairs" * (may_have_second and not predictor.settings.labels),
        has_choices=task.label_kind is kinds.CHOICE,
        explains=task.predicting.explains,
        ranks=task.label_kind.named and not task.label_kind.within_text,
        script=script,
    )
    policy = (
        f"default-src 'none'; script-src 'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'; "
        "style-src 'unsafe-inline'; img-src data:; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
    return HTMLResponse(html, headers={"Content-Security-Policy": policy})
