"""Render frames from an environment, with or without a display."""

import ctypes.util
import os
import sys
import warnings

import gymnasium as gym
import numpy as np

from tandem.errors import EnvError

MIN_FRAME_SIZE = 256
"""A smaller frame is upscaled by an integer factor, with nearest-neighbour interpolation."""
MISSING_RENDERER_MESSAGE = (
    "MuJoCo has no rendering backend. Without a display, install OSMesa (on Debian, "
    "libosmesa6), and set MUJOCO_GL=osmesa if your program imports MuJoCo itself."
)


def has_screen() -> bool:
    """Return whether a window can be opened."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def choose_mujoco_renderer() -> None:
    """Default `MUJOCO_GL` to OSMesa if there is no display. Call it before importing MuJoCo."""
    if not has_screen() and ctypes.util.find_library("OSMesa"):
        os.environ.setdefault("MUJOCO_GL", "osmesa")


def render_frame(env: gym.Env) -> np.ndarray:
    """Return the current frame of `env` as uint8, with shape (height, width, 3)."""
    has_backend = has_screen() or os.environ.get("MUJOCO_GL") in ("osmesa", "egl")
    if hasattr(env.unwrapped, "mujoco_renderer") and not has_backend:
        raise EnvError(MISSING_RENDERER_MESSAGE)  # Rendering would abort the process.
    with warnings.catch_warnings(action="ignore"):  # Gymnasium warns of formats converted below.
        frame = np.asarray(env.render())
    if frame.ndim == 2:
        frame = frame[..., None]
    if frame.ndim != 3 or frame.shape[2] not in (1, 3, 4) or not frame.size:
        raise EnvError(f"render returned the shape {frame.shape}. Return (height, width, 3).")
    if frame.dtype.kind in "fb" and frame.max() <= 1:
        frame = frame * 255
    frame = np.broadcast_to(frame[..., :3], (*frame.shape[:2], 3)).clip(0, 255).astype(np.uint8)
    factor = max(1, MIN_FRAME_SIZE // max(frame.shape[:2]))
    return frame.repeat(factor, 0).repeat(factor, 1) if factor > 1 else frame
