"""Speed control of a DC motor, and the PI controller that is its baseline."""

from collections import deque

import gymnasium as gym
import numpy as np

TIME_STEP_SECONDS = 0.01
EULER_STEP_COUNT = 5
VOLTAGE_LIMIT = 24.0
MOTOR_CONSTANT = 0.06
INDUCTANCE = 0.006
VISCOUS_FRICTION = 1e-4
AMPLIFIER_LAG_SECONDS = 0.02
RESISTANCE = 1.2
SPEED_NOISE_STD = 0.3
SPEED_RANGE = 50, 250


class DcMotor(gym.Env):
    """Track a speed setpoint that changes at step 100, in episodes of 200 steps. SI units.

    The observation is the setpoint, the measured speed, their difference, the current and the
    previous command. The load torque is unobserved, and changes at steps 50 and 150.

    Args:
        inertia: Moment of inertia of the rotor and load.
        delay_steps: Transport delay between a voltage command and the amplifier.
    """

    def __init__(self, inertia: float = 4e-4, delay_steps: int = 2) -> None:
        self.inertia, self.delay_steps = inertia, delay_steps
        bounds = np.array([300, 600, 900, 60, VOLTAGE_LIMIT], np.float32)
        self.observation_space = gym.spaces.Box(-bounds, bounds)
        self.action_space = gym.spaces.Box(-VOLTAGE_LIMIT, VOLTAGE_LIMIT, (1,))

    @property
    def setpoint(self) -> float:
        return self.setpoints[int(self.step_index >= 100)]

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.setpoints = self.np_random.uniform(*SPEED_RANGE, 2).tolist()
        self.load_torques = self.np_random.uniform(0, 0.15, 3).tolist()
        self.speed, self.current, self.step_index = self.np_random.uniform(*SPEED_RANGE), 0.0, 0
        self.voltage = MOTOR_CONSTANT * self.speed
        self.commands = deque([self.voltage] * (self.delay_steps + 1), self.delay_steps + 1)
        return self._read_sensors(), {}

    def step(self, action: np.ndarray) -> tuple:
        self.commands.append(min(max(float(action[0]), -VOLTAGE_LIMIT), VOLTAGE_LIMIT))
        load_torque = self.load_torques[(self.step_index >= 50) + (self.step_index >= 150)]
        dt = TIME_STEP_SECONDS / EULER_STEP_COUNT
        for _ in range(EULER_STEP_COUNT):
            self.voltage += dt / AMPLIFIER_LAG_SECONDS * (self.commands[0] - self.voltage)
            coil_voltage = self.voltage - RESISTANCE * self.current - MOTOR_CONSTANT * self.speed
            self.current += dt / INDUCTANCE * coil_voltage
            torque = MOTOR_CONSTANT * self.current - VISCOUS_FRICTION * self.speed - load_torque
            self.speed += dt / self.inertia * torque
        reward = -abs(self.setpoint - self.speed) / 100
        self.step_index += 1
        return self._read_sensors(), reward, False, False, {}

    def _read_sensors(self) -> np.ndarray:
        speed = self.speed + SPEED_NOISE_STD * self.np_random.normal()
        values = self.setpoint, speed, self.setpoint - speed, self.current, self.commands[-1]
        return np.array(values, np.float32)


class PiController:
    """PI control of `DcMotor`, with back-EMF feedforward and conditional integration."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.error_integral = 0.0

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        setpoint, _, error, *_ = observation
        command = 0.062 * setpoint + 0.12 * error + self.error_integral
        if abs(command) < VOLTAGE_LIMIT:
            self.error_integral += TIME_STEP_SECONDS * np.clip(error, -15, 15)
        return np.clip([command], -VOLTAGE_LIMIT, VOLTAGE_LIMIT).astype(np.float32)
