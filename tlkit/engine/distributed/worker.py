"""One of the processes that `--processes` starts: `python -m tlkit.engine.distributed.worker FOLDER RANK`."""

import os
import pickle
import shutil
import sys
import traceback
from pathlib import Path
from typing import Any

from tlkit.console import quietly
from tlkit.engine.distributed.launch import JOB, launch
from tlkit.engine.distributed.process_group import end_with_launcher
from tlkit.engine.start_up import collect_seldom, set_imports_aside
from tlkit.errors import TlkitError
from tlkit.files import atomic_file


def main(folder: Path, rank: str) -> None:
    end_with_launcher(lambda: shutil.rmtree(folder, ignore_errors=True))
    collect_seldom()
    failed = True
    outcome: Any
    try:
        job, settings, arguments, quiet = pickle.loads((folder / JOB).read_bytes())
        set_imports_aside()
        with quietly(quiet):
            outcome = launch(job, settings, *arguments)
        sys.stdout.flush()
        failed = False
    except (TlkitError, OSError, KeyboardInterrupt, SystemExit) as error:
        outcome = error
    except Exception:
        outcome = RuntimeError(f"Process {rank} failed:\n{traceback.format_exc()}")
    with atomic_file(folder / rank) as path:
        path.write_bytes(pickle.dumps(outcome if failed or rank == "0" else None))
    os._exit(failed)  # an orderly exit could wait for a peer that has ended


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
