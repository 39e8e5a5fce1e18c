import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from widemargin.cli.main import main


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets, which are not ours to distribute."""
    folder = Path(os.environ.get("WIDEMARGIN_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the real data sets: set WIDEMARGIN_DATA")
    return folder


@pytest.fixture
def run_command(capsys):
    """Runs the command line in this process, and gives its `status`, `out` and `err`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code or 0, out=out, err=err)

    return run
