import io
import json
import os
import subprocess
import sys

import pytest

import tlkit
from tests import tiny
from tlkit.cli.main import main
from tlkit.config.retrieval import NOT_FOR_VECTORS
from tlkit.runs.commands import recipe_commands, settings_class


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return run


def test_train_evaluate_and_predict(cli, model, tmp_path):
    data, run = tiny.write_conll(tmp_path / "a.txt", tiny.tagged(40)), tmp_path / "run"
    flags = ["--model", model(), "--train", data, "--dev", data, "--test", data, "--out", run, "--no-fast"]
    code, out, err = cli("finetune", "ner", *flags, "--json")
    trained = json.loads(out)
    assert (code, list(trained)) == (0, ["dev", "test"])
    assert "CoNLL" in err and "cpu" in err and "fp32" in err
    assert trained["dev"]["unseen"] == {"examples": 0}
    code, out, err = cli("evaluate", "--model", run, "--data", data, "--json", "--quiet")
    assert (code, json.loads(out)) == (0, trained["dev"]) and err.startswith("Warning") and err.count("\n") == 1
    assert {"PER", "LOC", "f1"} <= set(cli("evaluate", "--model", run, "--data", data)[1].split())
    printed = cli("predict", "--model", run, "--data", data)[1]
    assert [json.loads(line)["words"] for line in printed.splitlines()] == [row["tokens"] for row in tiny.tagged(40)]
    assert cli("predict", "--model", run, "--data", data, "--out", tmp_path / "p.jsonl")[0] == 0
    assert (tmp_path / "p.jsonl").read_text() == printed
    assert cli("predict", "--model", run, "--data", data, "--out", tmp_path / "p.jsonl")[0] == 2


def test_texts_on_the_command_line_stay_as_typed(cli, classifier):
    texts = ["Rome", "", "007", '["a", "b"]', "a, b", "None", "null"]
    out = cli("predict", "--model", classifier.path, "--text", *texts, "--text=- a point")[1]
    assert [json.loads(line)["text"] for line in out.splitlines()] == [*texts, "- a point"]


def test_a_recipe_takes_its_commands_flags(cli, model, tmp_path):
    data = tiny.write_conll(tmp_path / "a.txt", tiny.tagged(4))
    flags = ["--model", model(), "--data", data, "--out", tmp_path / "store", "--layers", "-1,-2", "--json"]
    meta = json.loads(cli("run", "features/sum-last4", *flags)[1])
    assert (meta["layers"], meta["combine"]) == ([3, 4], "sum")
    assert "glue/mrpc" in cli("recipes")[1] and "tasks: [mrpc]" in cli("recipes", "glue/mrpc")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("finetune ner --out run", "--train"),
        ("finetune ner --train gone.txt --out run", "gone.txt does not exist"),
        ("finetune ner --train a --out run --epochs 0", "--epochs"),
        ("finetune ner --train a --out run --epochs many", "--epochs"),
        ("finetune nre --train a --out run", "ner"),
        ("glue --tasks mprc --out run", "mrpc"),
        ("extract --data a", "--out"),
        ("run glue/mprc", "glue/mrpc"),
        ("predict --model . --text a", "config.json"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    code, out, err = cli(*arguments.split())
    assert (code, out) == (2, "")
    assert err.startswith("Error: ") and message in err
    assert not list(tmp_path.iterdir())


OF_SOME_TASKS = {
    "callbacks",
    "decimal",
    "label_map",
    "span_end",
    "label_separator",
    "offsets",
    "pair_column",
    "positive_label",
    "sentence_column",
    "unit",
}


@pytest.mark.parametrize("command", ["demo", *recipe_commands()])
def test_help_lists_every_setting(cli, command):
    out, names = (
        cli(*command.split(), "--help")[1],
        settings_class(*command.split()).model_fields.keys() - OF_SOME_TASKS,
    )
    names -= set(NOT_FOR_VECTORS if command.endswith(" embed") else ())
    assert all(f"--{name.replace('_', '-')}" in out for name in names)


def test_help_begins_with_what_most_people_need_and_shows_a_task_only_its_own(cli):
    out = cli("finetune", "ner", "--help")[1]
    assert out.index("Main") < out.index("--train") < out.index("--decoding") < out.index("--adam")
    assert not any(flag in out for flag in ("--decimal", "--pair-column", "--positive-label", "--long-text"))


@pytest.mark.parametrize("arguments", ["--help", "finetune ner --help", "recipes"])
def test_help_loads_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "tlkit", *arguments.split()]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "cyclopts" in imported and not {"torch", "transformers", "datasets", "scipy"} & set(imported)


OFFLINE = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("NETWORK", file=sys.stderr)
        raise OSError("no network")

sys.addaudithook(refuse)
from tlkit.cli.main import main
main()
"""


@pytest.mark.slow
def test_two_offline_runs_at_once_download_and_share_nothing(model, tmp_path):
    data, home = tiny.write_conll(tmp_path / "a.txt", tiny.tagged(60)), tmp_path / "home"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_HOME": str(home), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", OFFLINE, "finetune", "ner", "--device", "cpu", "--model", model(), "--train", data]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    jobs = [subprocess.Popen([*command, "--out", tmp_path / out], env=environment, **pipes) for out in "ab"]
    (first, said), (second, also_said) = (job.communicate() for job in jobs)
    assert [job.returncode for job in jobs] == [0, 0], said + also_said
    assert first == second and "NETWORK" not in said + also_said
    assert not [path for path in home.rglob("*") if path.is_file()]


def test_check_prints_its_tables_and_exits_with_2_on_an_error(cli, model, tmp_path):
    train = tiny.write_jsonl(tmp_path / "a.jsonl", tiny.reviews(8))
    code, out, _ = cli("check", "classify", "--train", train, "--model", model())
    assert code == 0 and "unknown tokens" in out and ["good", "4"] in map(str.split, out.splitlines())
    tiny.write_jsonl(train, [*tiny.reviews(8), {"text": "a", "label": "Good"}])
    code, out, _ = cli("check", "classify", "--train", train)
    assert code == 2 and f"Error: {train} line 9" in out


def test_a_terminal_gets_entities_in_their_text(cli, tagger, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Ana left [red]\x1b[2J")))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    out = cli("predict", "--model", tagger.path, "--data", "-")[1]
    assert out.startswith("\x1b[1;36mAna\x1b[0m\x1b[36m [PER]") and "\x1b[2J" not in out and "red" in out


def test_a_recipe_may_spell_a_value_as_no_flag_does(model, tmp_path):
    tiny.write_jsonl(tmp_path / "a.jsonl", tiny.reviews(20))
    recipe = "command: probe classify\ntrain: a.jsonl\nlabel_map: {bad: no}\nfeatures: 1\nepochs: 1\nfast: false"
    (tmp_path / "a.yaml").write_text(recipe)
    main(["run", str(tmp_path / "a.yaml"), "--model", model(), "--out", str(tmp_path / "run"), "--fast"])
    assert tlkit.load(tmp_path / "run").labels == ["good", "no"]
    assert "fast: true" in (tmp_path / "run/recipe.yaml").read_text()


def test_the_flags_of_questions_choices_and_prompts(cli, model):
    def printed(folder, *flags):
        code, out, err = cli("predict", "--model", folder, "--text", "we met", *flags)
        assert code == 0, err
        return json.loads(out)

    reader = model("bert", "AutoModelForQuestionAnswering")
    assert printed(reader, "--pair", "Ana left", "--no-answer-threshold", "-50.5")["answer"] == ""
    assert printed(model("bert", "AutoModelForMultipleChoice"), "--choices", "[1]", "a, b")["choices"] == [
        "[1]",
        "a, b",
    ]
    assert printed(model("t5"), "--prompt", "{text} was", "--labels", "0=bad", "1=very good")["label"] in ("0", "1")


def test_line_aligned_files_train_and_score_and_the_signature_is_printed(cli, model, tmp_path):
    sources, targets = tmp_path / "a.en", tmp_path / "a.de"
    for path, column in ((sources, "source"), (targets, "target")):
        path.write_text("\n".join(row[column] for row in tiny.rewrites(12)))
    files = ["--train", sources, "--train-target", targets, "--test", sources, "--test-target", targets]
    assert cli("check", "seq2seq", *files, "--model", model("t5"))[0] == 0
    flags = ["--model", model("t5"), "--max-steps", 1, "--trials", 2, "--out", tmp_path / "run"]
    assert cli("search", "seq2seq", *files, *flags)[0] == 0
    code, out, _ = cli("evaluate", "--model", tmp_path / "run", "--data", sources, "--targets", targets)
    assert code == 0 and "nrefs:1|case:mixed" in out
