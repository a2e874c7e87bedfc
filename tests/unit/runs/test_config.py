from pathlib import Path

import pytest

import tandem
from tandem.runs.config import read_config


def test_read_config_accepts_bom_and_crlf(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_bytes(b"\xef\xbb\xbfBatch-Size = 32\r\n\r\nsteps = 1e6\r\n")
    assert read_config(file, "sac") == {"batch_size": 32, "steps": 1e6}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"steps: 5", r"not TOML.*line 1"),
        ("steps = 5".encode("utf-16"), "not TOML in UTF-8"),
        (b"n-step = 1\nn_step = 2", "one setting twice"),
        (b"algorithm = 'td3'", "settings for td3, not sac"),
    ],
)
def test_read_config_rejects_invalid_file(text, message, tmp_path):
    (tmp_path / "settings.toml").write_bytes(text)
    with pytest.raises(tandem.SettingError, match=message):
        read_config(tmp_path / "settings.toml", "sac")


@pytest.mark.parametrize(
    "text, cause",
    [
        ("#" * 2**20 + "\n", "limit of 1 MiB"),
        ("a." * 400_000 + "a = 1", "limit of 16"),
        ("gamma = " + "[" * 500_000, "limit of 16"),
        ("gamma = " + "{a = " * 100_000, "not TOML"),
    ],
    ids=["long", "dotted", "lists", "tables"],
)
def test_read_config_enforces_limits(text, cause):
    Path("big.toml").write_text(text)
    with pytest.raises(tandem.SettingError, match=cause):
        read_config(Path("big.toml"), "sac")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_read_config_accepts_common_encodings(line_end):
    lines = "\ufeffBatch-Size = 1e2", "", "n_step = '3'"
    Path("saved.toml").write_bytes(line_end.join(lines).encode())
    assert tandem.SAC(**read_config(Path("saved.toml"), "sac")) == tandem.SAC(
        batch_size=100, n_step=3
    )
