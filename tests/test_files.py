import os

import pytest

from wayforge.files import replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "records.json").write_text("old")
    with pytest.raises(OSError, match="full"), replacing(path) as file:
        file.write_text("half")
        raise OSError("full")
    assert [own.read_text() for own in tmp_path.iterdir()] == ["old"]


def test_a_link_stays_a_link_and_its_target_is_written(tmp_path):
    (link := tmp_path / "latest.json").symlink_to(target := tmp_path / "runs/3.json")
    with replacing(link) as file:
        file.write_text("new")
    assert link.is_symlink() and target.read_text() == "new"


def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with replacing(pipe) as file:
            file.write_text("new")
        assert reader.read() == "new" and pipe.is_fifo()
