"""Print the lowest version that pyproject.toml allows of each dependency, as constraints for pip."""

import re
import tomllib
from pathlib import Path


def floors() -> list[str]:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = [*project["dependencies"], *(x for extra in project["optional-dependencies"].values() for x in extra)]
    return [f"{found[1]}=={found[2]}" for line in wanted if (found := re.match(r"([\w-]+)>=([\d.]+)", line))]


if __name__ == "__main__":
    print("\n".join(floors()))
