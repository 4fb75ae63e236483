import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.config.migrations import migrate
from tlkit.config.recipes import read_recipe
from tlkit.jobs.run import OpenRecipe
from tlkit.runs.commands import settings_class
from tlkit.tasks.glue import GLUE


@pytest.mark.parametrize("name", tlkit.recipes())
def test_every_packaged_recipe_is_valid(name):
    recipe = OpenRecipe.of(name)
    data = {"train" if recipe.command == "pretrain" else "data": "somewhere"}
    data |= {"corpus": "somewhere"} if recipe.command.startswith("adapt") else {}
    settings = recipe.settings.parse(recipe.merged({"out": "run", **data}))
    if name.startswith("lab/"):
        for changes in getattr(settings, "arms", {}).values():
            kind = settings_class("finetune", changes.pop("task", OpenRecipe.of(settings.base).task))
            kind.parse({"train": "somewhere", "out": "run"} | changes)
        return
    models = [settings.model] if isinstance(settings.model, str) else settings.model
    assert recipe.recipe.description and all(name.count("/") == 1 for name in models)


def test_each_glue_task_has_a_recipe():
    assert [read_recipe(f"glue/{task}").values["tasks"] for task in GLUE] == [[task] for task in GLUE]


@pytest.mark.parametrize(("combine", "width"), [("sum", 32), ("concat", 128)])
def test_flags_override_a_recipe(model, tmp_path, combine, width):
    store = tlkit.run(f"features/{combine}-last4", model=model(), data=tiny.tagged(3), out=tmp_path)
    assert store[0].shape[1] == width


def test_a_recipe_is_read_as_typed_with_paths_beside_it(tmp_path):
    text = "\ufeffcommand: finetune classify\r\ntrain: ./a.csv\r\nlearning-rate: 2e-5\r\nlabel_map: {no: 007}\r\n"
    (tmp_path / "a.yaml").write_bytes(text.encode())
    recipe = OpenRecipe.of(tmp_path / "a.yaml")
    settings = recipe.settings.parse(recipe.merged({"out": "run"}))
    assert (settings.train, settings.learning_rate) == (str(tmp_path / "a.csv"), 2e-5)
    assert settings.label_map == {"no": "007"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("command: glue\nlearning_rat: 1", 'Did you mean "learning_rate"'),
        ("command: glue\nepochs: 1\nepochs: 2", 'line 3: .*"epochs" is set twice'),
        ("command: glue\n\tepochs: 1", "line 2: not valid YAML"),
        ("command: glue\nepochs: 0", "--epochs can't be"),
        ("command: glue\nformat_version: 99", "Upgrade tlkit"),
        ("command: train", "`command` must be one of"),
        ("- glue", "not a recipe"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(TlkitError, match=message):
        tlkit.run(tmp_path / "a.yaml", out=tmp_path / "run")


@pytest.mark.parametrize("line", ["metric: [./m.py]", "overwrite: true", "push_to_hub: me/model", "log_to: [wandb]"])
def test_only_the_caller_can_run_code_overwrite_or_upload(tmp_path, line):
    (tmp_path / "a.yaml").write_text(f"command: finetune classify\ntrain: a.csv\nout: run\n{line}")
    with pytest.raises(TlkitError, match=r"but a recipe can't .* Give --[a-z-]+ yourself"):
        tlkit.run(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)), "holds over"),
        ("notes: " + "[" * 2000 + "]" * 2000, "nests more than"),
        ("notes: &a [*a]", "holds over"),
        ("notes: " + "x" * 2_000_000, "too large"),
    ],
    ids=["aliases", "depth", "cycle", "size"],
)
def test_a_recipe_has_limits(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text("command: glue\n" + text)
    with pytest.raises(TlkitError, match=cause):
        tlkit.run(tmp_path / "a.yaml")


def test_new_sources_do_not_keep_a_recipes_targets(tmp_path):
    (tmp_path / "a.yaml").write_text("command: finetune seq2seq\ntrain: a\ntrain_target: b\ndev: c\ndev_target: d")
    values = OpenRecipe.of(tmp_path / "a.yaml").merged({"train": "new", "out": "run"})
    assert "train_target" not in values and values["dev_target"] == "d"


def test_a_run_of_version_1_was_scored_at_its_own_masking_rate():
    values = migrate(settings_class("pretrain"), {"adam_epsilon": 1e-8, "mask_rate": 0.4}, 1)
    assert (values["dev_mask_rate"], values["start_share"], values["sampled_softmax"]) == (0.4, 0, False)
