"""`watch` renders to a video or a window."""

import ctypes.util
import os
import shutil
import signal
import subprocess
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pygame
import pytest
from PIL import ImageGrab
from support import TANDEM_COMMAND, run_command, train_quietly, wait_until
from support.envs import EchoEnv
from support.limits import limit_file_size

import tandem

pytestmark = pytest.mark.filterwarnings("ignore:os.fork")  # imageio forks its reader.
HEADLESS_ENVIRON = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}


class ColourEnv(EchoEnv):
    """Renders a small frame with odd dimensions, whose red channel rises with each step."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None, scale=1, length=5):
        super().__init__(length)
        self.render_mode, self.scale = render_mode, scale

    def render(self):
        return np.full((51, 67, 3), [40 * self.t, 0, 255], np.uint8) / self.scale


@pytest.fixture(scope="module")
def policy():
    return train_quietly(EchoEnv, 60, eval_every=0).policy


def read_frames(path):
    reader = imageio_ffmpeg.read_frames(str(Path(path).absolute()))
    metadata = next(reader)
    shape = *metadata["size"][::-1], 3
    return np.array([np.frombuffer(frame, np.uint8).reshape(shape) for frame in reader]), metadata


@pytest.mark.parametrize("name, scale", [("-a b;$c.mp4", 1), ("new/video.GIF", 255)])
def test_video_has_every_frame_of_the_evaluation_episodes(policy, name, scale):
    env = gym.wrappers.RecordEpisodeStatistics(ColourEnv("rgb_array", scale))
    result = tandem.watch(policy, env, 2, video=name)
    assert result == tandem.evaluate(policy, EchoEnv, 2)
    frames, metadata = read_frames(name)
    expected = [[40 * t, 0, 255] for t in range(6)] * 2
    assert frames[:, 50, 50].astype(int) == pytest.approx(np.array(expected), abs=8)
    assert metadata["fps"] == 10


def test_env_error_keeps_the_previous_video(policy):
    class ShrinkingEnv(ColourEnv):
        def render(self):
            return super().render()[self.t // 3 :]

    Path("old.mp4").write_text("previous contents")
    with pytest.raises(tandem.EnvError, match="Keep one size"):
        tandem.watch(policy, ShrinkingEnv, video="old.mp4")
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [
        ("old.mp4", "previous contents")
    ]


@pytest.mark.parametrize("name", ["video.mp4", "video.gif"])
def test_failed_write_raises_storage_error_and_leaves_no_file(policy, name):
    with pytest.raises(tandem.StorageError, match=f"Cannot write {name}"), limit_file_size(400):
        tandem.watch(policy, ColourEnv, 2, video=name)
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("signal_number", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_signal_leaves_no_partial_video(policy, signal_number, error):
    class SignallingEnv(ColourEnv):
        def compute_reward(self, action):
            if self.episode == 9:
                signal.raise_signal(signal_number)
            return 0.0

    with pytest.raises(error):
        tandem.watch(policy, SignallingEnv, 20, video="video.mp4")
    assert not any(Path().iterdir())


def test_watch_merges_env_kwargs_with_those_of_training():
    policy = train_quietly(ColourEnv, 8, env_kwargs={"length": 3}).policy
    result = tandem.watch(policy, ColourEnv, video="video.mp4", env_kwargs={"scale": 255})
    assert result.lengths == [3]


def test_unsupported_env_or_output_is_rejected(policy, monkeypatch):
    for name in "DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER":
        monkeypatch.delenv(name, raising=False)
    for env, video, message in [
        (EchoEnv, "a.mp4", "renders no frames"),
        (lambda: ColourEnv(), "a.mp4", 'render_mode="rgb_array"'),
        (ColourEnv(), "a.mp4", 'render_mode="rgb_array"'),
        (gym.vector.SyncVectorEnv([ColourEnv]), "a.mp4", "a single environment"),
        (ColourEnv, "a.avi", "ends in .mp4 or .gif"),
        (ColourEnv, None, "no screen"),
    ]:
        with pytest.raises(tandem.Error, match=message):
            tandem.watch(policy, env, video=video)


def test_closing_the_window_keeps_the_finished_episodes(policy, monkeypatch):
    class WindowClosingEnv(ColourEnv):
        metadata = ColourEnv.metadata | {"render_fps": 1000}

        def render(self):
            if self.episode == 2:
                pygame.event.post(pygame.event.Event(pygame.QUIT))
            return super().render()

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert tandem.watch(policy, WindowClosingEnv, 9).lengths == [5, 5]


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs libosmesa6")
def test_mujoco_renders_without_a_display():
    train_quietly("Hopper-v5", 8, eval_every=0, out="run")
    process = run_command("watch", "run", "--video=hop.mp4", "--max-steps=8", env=HEADLESS_ENVIRON)
    assert (process.returncode, process.stderr) == (0, "")
    frames, _ = read_frames("hop.mp4")
    assert frames.shape[1:] == (480, 480, 3)
    assert frames[0].std() > 20


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb")
def test_window_displays_frames_on_an_x_server():
    train_quietly("Pendulum-v1", 8, eval_every=0, out="run")
    with subprocess.Popen(
        ["Xvfb", "-noreset", "-displayfd", "1"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            display = f":{server.stdout.readline().strip()}"
            command = [*TANDEM_COMMAND, "watch", "run", "--max-steps=90"]
            with subprocess.Popen(command, env=os.environ | {"DISPLAY": display}) as process:
                red = 204, 77, 77
                wait_until(
                    lambda: (np.array(ImageGrab.grab(xdisplay=display)) == red).all(-1).any()
                )
            assert process.returncode == 0
        finally:
            server.terminate()
