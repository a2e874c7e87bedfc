"""The settings of a branching run."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from tandem.branching.formats.translation import Sense
from tandem.branching.rule import NetworkWidth
from tandem.branching.solver.pool import WorkerCount
from tandem.settings import Count, Fraction, NonNegative, NonNegativeInt, Settings, setting

WORKERS_HELP = "Number of concurrent solves. Auto is one per core."
_IMITATION_SETTINGS = "imitation_rate", "probes"
_REINFORCEMENT_SETTINGS = (
    *("start", "returns", "learning_rate", "rollout_steps"),
    *("entropy_weight", "clip", "critic_tau"),
)


@dataclass(frozen=True, kw_only=True)
class BranchingRunOptions(Settings):
    """The options that may change when a run is resumed."""

    minutes: NonNegative = setting(10.0, "Time budget, in total over all calls with one out.")
    workers: WorkerCount = setting("auto", WORKERS_HELP)
    progress: bool = setting(True, "Show progress on standard error.")


@dataclass(frozen=True, kw_only=True)
class BranchingSettings(Settings):
    """The settings that identify a run."""

    method: Literal["auto", "imitate", "reinforce", "gae"] = setting(
        "auto",
        "Learning method. Auto imitates strong branching, then selects the fastest of the network "
        "and SCIP's rules on held-out instances. The other methods always select the network.",
    )
    seed: NonNegativeInt = setting(
        0, "Random seed for the initial weights, the held-out split and the order of instances."
    )
    sense: Literal["file", "min", "max"] = setting(
        "file", "Objective sense of every instance, for files whose writer omits it."
    )
    width: NetworkWidth = setting(32, "Embedding size of the graph network.")
    batch_size: Annotated[int, Meta(ge=1, le=1024)] = setting(32, "Minibatch size, in decisions.")
    node_limit: Count = setting(1000, "Node limit of each training solve.")

    imitation_rate: NonNegative = setting(3e-3, "Initial learning rate of Adam in imitation.")
    probes: Annotated[int, Meta(ge=2, le=1024)] = setting(
        10, "Strong branching candidates per node, which are sampled from the policy."
    )

    start: Literal["random", "imitated"] = setting(
        "random",
        "Initialisation for reinforce and gae. Imitation uses the first half of the time budget.",
    )
    returns: Literal["tree", "time"] = setting(
        "tree", "Credit assignment: a decision's cost is its subtree's size, or all later nodes."
    )
    learning_rate: NonNegative = setting(
        1e-3, "Initial learning rate of Adam in reinforce and gae."
    )
    rollout_steps: Annotated[int, Meta(ge=1, le=2**16)] = setting(
        512, "Rollout length: the minimum number of decisions per update."
    )
    gae_lambda: Fraction = setting(
        0.95, "GAE lambda: 0 gives the one-step TD error, and 1 the full return.", method="gae"
    )
    entropy_weight: NonNegative = setting(0.0, "Initial coefficient of the entropy bonus.")
    clip: Fraction = setting(
        0.0, "PPO clip range: the probability ratio is clipped to 1 ± clip. 0 disables clipping."
    )
    critic_tau: Fraction = setting(
        0.0, "Polyak coefficient of a target critic that provides the values. 0 disables it."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.uses_reinforcement:
            remedy = "Set method to reinforce or gae, or omit it"
            self.reject_inactive_settings(_REINFORCEMENT_SETTINGS, "in imitation", remedy)
        elif self.start == "random":
            self.reject_inactive_settings(_IMITATION_SETTINGS, "with a random start")

    @property
    def uses_reinforcement(self) -> bool:
        return self.method in ("reinforce", "gae")

    @property
    def sense_override(self) -> Sense | None:
        return None if self.sense == "file" else self.sense
