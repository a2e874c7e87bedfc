"""The published settings. Each discount is raised to the power of the action repeat."""


from tandem.ops.value_codecs import apply_signed_parabolic

PUBLISHED_SETTINGS: dict[str, object] = {
    "envs": 4,
    "batch_size": 256,
    "unroll": 5,
    "n_step": 5,
    "warmup_steps": 2_000,
    "replay_size": 100_000,
    "updates_per_step": 1.0,
    "updates_per_round": 1,
    "final_updates": 20_000,
    "prioritised": True,
    "priority_exponent": 1.0,
    "priority_correction": 1.0,
    "normalise_rewards": "off",
    "reward_scale": 1.0,
    "reward_limit": 2.0,
    "value_limit": 299.0,
    "reward_bins": 51,
    "value_bins": 51,
    "consistency_weight": 2.0,
    "largest_mean": 5.0,
    "smallest_std": 0.1,
    "policy_weight": 1.0,
    "policy_loss": "auto",
    "simulations": "auto",
    "candidates": "auto",
    "wide_share": 0.75,
    "mirrored": False,
    "expand_together": False,
    "reanalysed": 1.0,
    "longest_age": "unlimited",
    "value_target": "mixed",
    "imagined_steps": 0,
    "td_updates": 40_000,
    "td_steps": 20_000,
    "act_every": 100,
    "target_every": 200,
    "rate_warmup": 1_000,
    "schedule": "constant",
    "max_grad_norm": 5.0,
}
PIXEL_SETTINGS = PUBLISHED_SETTINGS | {
    "form": "convolutional",
    "history": 4,
    "augment": True,
    "normalise_observations": False,
    "descent": "momentum",
    "learning_rate": 0.2,
    "l2_penalty": 1e-4,
    "rate_drop_every": 100_000,
}
PRESETS: dict[str, dict[str, object]] = {
    "state": PUBLISHED_SETTINGS
    | {
        "form": "residual",
        "gamma": 0.997**2,
        "learning_rate": 3e-4,
        "adam_beta2": 0.999,
        "l2_penalty": 2e-5,
        "entropy_weight": 0.05,
    },
    "image": PIXEL_SETTINGS
    | {
        "envs": 8,
        "replay_size": 200_000,
        "gamma": 0.99**2,
        "rate_warmup": 2_000,
        "entropy_weight": 0.005,
    },
    "atari": PIXEL_SETTINGS
    | {
        "gamma": 0.997**4,
        "normalise_rewards": "sign",
        "value_prefix": True,
        "reward_limit": float(apply_signed_parabolic(300.0)),
        "value_limit": float(apply_signed_parabolic(300.0)),
        "reward_bins": 601,
        "value_bins": 601,
        "consistency_weight": 5.0,
        "td_updates": 30_000,
        "td_steps": 5_000,
    },
}
