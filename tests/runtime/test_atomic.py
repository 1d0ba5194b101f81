import os
import stat

import pytest

import symham as sh
from symham.errors import FileError
from symham.runtime.atomic import replacing, write_text


def test_an_error_part_way_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_links_and_permissions_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    write_text(link, "né")
    assert link.is_symlink()
    assert target.read_text("utf-8") == "né"
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_text(pipe, "through")
    assert os.read(reader, 100) == b"through"
    assert pipe.is_fifo()
    os.close(reader)


@pytest.mark.parametrize(("name", "cause"), [("absent/file", "No such file"), (".", "Is a directory")])
def test_a_bad_path_is_named_with_its_cause(tmp_path, name, cause):
    with pytest.raises(FileError, match=f"Cannot write {tmp_path}.*{cause}"):
        write_text(tmp_path / name, "text")


@pytest.mark.parametrize("path", [3, None, "a\0b"])
@pytest.mark.parametrize("use", [sh.load, lambda p: write_text(p, ""), lambda p: sh.read_states(p, ["q"])])
def test_what_names_no_file_is_refused(use, path):
    with pytest.raises(FileError, match="text or a Path"):
        use(path)
