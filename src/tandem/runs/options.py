"""The options of a run, which are the same for every algorithm."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from tandem.errors import SettingError
from tandem.settings import Auto, Count, Finite, NonNegative, NonNegativeInt, Settings, setting


@dataclass(frozen=True, kw_only=True)
class RunOptions(Settings):
    """The keyword arguments of `train` that are also flags and TOML keys."""

    steps: NonNegativeInt = setting(
        100_000, "Total environment steps to reach, over all environments. 0 only clones the demos."
    )
    demos: str | None = setting(
        None, "Demonstrations: a Minari dataset's directory or local id, or DPPO's .npz file."
    )
    seed: NonNegativeInt = setting(0, "Seeds every random stream of training.")
    horizon: Count | None = setting(
        None, "Schedule length in steps, if it is not the first call's steps."
    )
    stop_at: Finite | None = setting(None, "Stop at the first evaluation that reaches this return.")
    eval_every: NonNegativeInt | Auto = setting(
        "auto",
        "Evaluation interval in steps. 0 disables evaluation. Auto is the maximum of 1,000, the "
        "steps of the last evaluation, and a tenth of the steps so far (up to 50,000).",
    )
    eval_episodes: Count = setting(5, "Episodes per evaluation.")
    eval_max_steps: Count | None = setting(
        None, "Truncate evaluation episodes at this length, instead of the time limit or 10,000."
    )
    report_every: Count = setting(1_000, "Report interval in steps.")
    checkpoint_seconds: NonNegative = setting(30.0, "Checkpoint interval in seconds.")
    tensorboard: bool = setting(False, "Also write TensorBoard events into the run directory.")
    progress: bool = setting(True, "Show progress on standard error.")
    workers: Annotated[int, Meta(ge=0, le=1024)] = setting(
        0, "Worker processes that step slow environments. With 0 they step in the main process."
    )
    device: Literal["cpu", "gpu"] = setting("cpu", "The device that runs the updates.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stop_at is not None and self.eval_every == 0:
            raise SettingError(
                f"stop_at needs evaluations, and eval_every is 0. Remove stop_at={self.stop_at}, "
                "or increase eval_every."
            )
