import pytest

from boxdecode.cli import main


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Runs in an empty folder, and returns the exit status, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return main(list(map(str, arguments))), *capfd.readouterr()

    return run


@pytest.fixture
def complaint(command):
    """The one line that a mistake gives."""

    def run(*arguments):
        status, output, errors = command(*arguments)
        assert (status, output, errors.count("\n")) == (2, "", 1), errors
        return errors

    return run
