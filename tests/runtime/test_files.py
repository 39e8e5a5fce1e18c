import errno
import os
import subprocess
import sys

import pytest

from widemargin._runtime.files import atomic_write


def test_a_full_disk_leaves_the_earlier_file_and_names_it(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("earlier")
    with pytest.raises(OSError, match=r"No space.*result\.txt"), atomic_write(path, "w") as file:
        file.write("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("result.txt", "earlier")]


def test_a_killed_writer_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("earlier")
    script = (
        "import os, sys; from widemargin._runtime.files import atomic_write\n"
        "with atomic_write(sys.argv[1]) as file: file.write(b'half'); file.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert path.read_text() == "earlier"


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_links_and_permissions_survive(tmp_path):
    (tmp_path / "real").write_text("earlier")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    with atomic_write(tmp_path / "link", "w") as file:
        file.write("né")
    assert (tmp_path / "real").read_text("utf-8") == "né"
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"), atomic_write(tmp_path / "nowhere" / "file"):
        pass
