from types import SimpleNamespace

from keras_attn_recipes import command

import pytest


@pytest.fixture
def keras_attn(capsys, tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [])

    def run(line):
        status = 0
        try:
            command.main(line.split())
        except SystemExit as stop:
            status = stop.code
        output = capsys.readouterr()
        return SimpleNamespace(status=status, stdout=output.out, stderr=output.err)

    return run
