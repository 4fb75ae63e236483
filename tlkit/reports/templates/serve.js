const form = document.querySelector("form"), answer = document.getElementById("answer");
const [first, second] = form.querySelectorAll("textarea");
const RANKED = 5, FAINT = 0.15, MOST_EXPLAINED = 5000;
let latest = 0;

// Strings that are appended become text nodes, so nothing that a user typed is ever read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Offsets count code points. Spans may lie inside one another; one that crosses the end of another is cut there.
function marked(text, spans, mark) {
  const characters = Array.from(text), waiting = [...spans].sort((a, b) => a.start - b.start || b.end - a.end);
  function between(at, end) {
    const nodes = [];
    while (waiting.length && waiting[0].start < end) {
      const span = waiting.shift(), start = Math.max(at, span.start), stop = Math.min(span.end, end);
      nodes.push(characters.slice(at, start).join(""), mark(span, between(start, stop)));
      at = Math.max(start, stop);
    }
    return [...nodes, characters.slice(at, end).join("")];
  }
  return element("p", { className: "text", dir: "auto" }, ...between(0, characters.length));
}

function labelled(span, inside) {
  return element("mark", { className: "entity" }, ...inside, element("small", {}, span.label));
}

function weighted(result) {
  const largest = Math.max(...result.explanation.map(word => Math.abs(word.weight))) || 1;
  function mark(word, inside) {
    const made = element("mark", { title: word.weight.toPrecision(2), className: word.weight < 0 ? "against" : "" }, ...inside);
    made.style.background = `rgb(${word.weight > 0 ? "0 114 178" : "213 94 0"} / ${0.5 * Math.abs(word.weight) / largest})`;
    return made;
  }
  const heavy = side => result.explanation.filter(word => (word.of ?? "text") === side && Math.abs(word.weight) >= FAINT * largest);
  const note = "label" in result || "labels" in result
    ? "Words in blue speak for the likeliest label, and words in orange against it."
    : "Words in blue raise the number, and words in orange lower it.";
  const sides = ["text", "pair"].filter(side => side in result);
  return [...sides.map(side => marked(result[side], heavy(side), mark)), element("p", { className: "note" }, note)];
}

function headline(result) {
  if (result.relations) return result.relations.map(x => `${x.label}(${result.entities[x.head].text}, ${result.entities[x.tail].text})`).join("; ") || "No relation";
  if (result.entities) return result.entities.length === 1 ? "1 entity" : `${result.entities.length || "No"} entities`;
  if ("labels" in result) return result.labels.join(", ") || "No label";
  if ("choice" in result) return result.choice;
  if ("label" in result) return result.label ?? "No answer: the model is not sure enough";
  if ("answer" in result) return result.answer || "No answer";
  if (result.vector) return `A vector of ${result.vector.length} numbers`;
  if (result.masks) return result.masks.map(mask => mask.top[0].token).join(", ");
  return result.output ?? result.score?.toPrecision(3) ?? "";
}

function shown(result) {
  const parts = [element("h2", { dir: "auto" }, String(headline(result)))];
  if (result.explanation) parts.push(...weighted(result));
  if (result.entities) parts.push(marked(result.text, result.entities, labelled));
  else if (result.offsets) parts.push(marked(result.text, result.offsets.map(([start, end], at) => ({ start, end, label: result.tags[at] })), labelled));
  if ("ranks" in form.dataset) {
    const row = ({ label, score }) => [label, element("meter", { value: score }), `${Math.round(100 * score)}%`];
    parts.push(element("table", {}, ...result.top.map(guess => element("tr", {}, ...row(guess).map(cell => element("td", {}, cell))))));
  }
  if (result.truncated) parts.push(element("p", { className: "note" }, "The model read only the start of this text."));
  return [...parts, element("details", {}, element("summary", {}, "JSON"), element("pre", {}, JSON.stringify(result, null, 1)))];
}

function found(hit) {
  const { rank, score, cosine, example, passage, start, end, text, ...columns } = hit;
  const about = Object.entries(columns).map(([name, value]) => `${name}: ${value}`).join(", ");
  return [element("p", { className: "note" }, `${rank}. ${about}`), element("p", { className: "text", dir: "auto" }, passage)];
}

form.addEventListener("submit", async event => {
  event.preventDefault();
  const number = ++latest, more = second?.value.trim() ? second.value : "";
  const other = "choices" in form.dataset ? more.split("\n").filter(line => line.trim()) : more;
  const body = { inputs: [more ? [first.value, other] : first.value] };
  if ("explains" in form.dataset) body.explain = first.value.length + more.length <= MOST_EXPLAINED;
  if ("ranks" in form.dataset) body.top_k = RANKED;
  answer.replaceChildren(element("p", { className: "note" }, "Working\u2026"));
  let parts;
  try {
    const searches = "searches" in form.dataset, sent = JSON.stringify(searches ? { query: first.value } : body);
    const response = await fetch(searches ? "search" : "predict", { method: "POST", body: sent }), result = await response.json();
    if (!response.ok) parts = [element("p", { className: "error" }, result.error)];
    else parts = searches ? result.flatMap(found) : shown(result[0]);
  } catch {
    parts = [element("p", { className: "error" }, "The server did not answer. Is it still running?")];
  }
  if (number === latest) answer.replaceChildren(...parts);
});

form.addEventListener("keydown", event => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
