"""Finding and installing the browser, with stand-ins for the programs."""

import subprocess

import pytest

from tests.browser import chromium


@pytest.fixture
def add_program(tmp_path, monkeypatch):
    """On a machine that has no browser."""
    monkeypatch.delenv(chromium.SETTING, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    return lambda name: (tmp_path / name).touch(0o755)


@pytest.mark.parametrize("user", [0, 1000])
def test_after_a_failed_download_only_root_uses_apt(add_program, monkeypatch, user):
    def run(command, **options):
        if command[0] == "apt-get" and "install" in command:
            add_program("chromium")
        commands.append(command)
        return subprocess.CompletedProcess(command, int("playwright" in command), "", "No network. ")

    commands = []
    add_program("apt-get")
    monkeypatch.setattr(chromium.subprocess, "run", run)
    monkeypatch.setattr(chromium.os, "geteuid", lambda: user)
    if user:
        with pytest.raises(SystemExit, match=f"No network.*{chromium.SETTING}"):
            chromium.install()
    else:
        chromium.install()
    assert [command[0] == "apt-get" for command in commands] == ([False] if user else [False, True, True])


def test_a_wrong_setting_is_named(add_program, monkeypatch):
    add_program("chromium")
    monkeypatch.setenv(chromium.SETTING, "missing")
    with pytest.raises(RuntimeError, match=f"{chromium.SETTING} is 'missing'"):
        chromium.install()
