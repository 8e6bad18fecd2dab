"""Rollouts of Gymnasium's Ant-v4 and Humanoid-v4, stepped directly in MuJoCo.

Gymnasium supplies the models and the starting states. Its `step` spends a third of its time on
copies and reports, so the observations and rewards are restated here, and tested against it.
"""

import importlib
from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

# By name, because mypy stalls on the sources of Gymnasium 1.4 if it follows an import there.
AntEnv = importlib.import_module("gymnasium.envs.mujoco.ant_v4").AntEnv
HumanoidEnv = importlib.import_module("gymnasium.envs.mujoco.humanoid_v4").HumanoidEnv

_MAX_STEPS = 1000
_FRAME_SKIP = 5

Policy = Callable[[np.ndarray], np.ndarray]


class Task(NamedTuple):
    """What a robot sees and is paid for."""

    observe: Callable[[mujoco.MjData], np.ndarray]
    position: Callable[[mujoco.MjData], float]  # Metres along x.
    cost: Callable[[np.ndarray, np.ndarray], float]  # Of an action and the next observation.
    speed_reward: float  # Per step, at 1 m/s.
    step_reward: float
    heights: tuple[float, float]  # A rollout ends when the torso leaves this range.


class Robot(NamedTuple):
    """Holds no state that a rollout changes, so threads can share it."""

    task: Task
    model: mujoco.MjModel
    action_limit: np.ndarray  # (actions,)
    starts: list[np.ndarray]  # Joint positions, then velocities.

    def mean_return(self, policy: Policy) -> float:
        """The total reward of a rollout, averaged over the starts."""
        data = mujoco.MjData(self.model)
        return float(np.mean([self._rollout(policy, data, start) for start in self.starts]))

    def _rollout(self, policy: Policy, data: mujoco.MjData, start: np.ndarray) -> float:
        task, model, action = self.task, self.model, data.ctrl
        low, high = -self.action_limit, self.action_limit
        mujoco.mj_resetData(model, data)
        data.qpos[:], data.qvel[:] = np.split(start, [model.nq])
        mujoco.mj_forward(model, data)

        origin, observation, total = task.position(data), task.observe(data), 0.0
        for _ in range(_MAX_STEPS):
            policy(observation).clip(low, high, out=action)
            mujoco.mj_step(model, data, _FRAME_SKIP)
            # Stepping alone leaves the contact forces at zero.
            mujoco.mj_rnePostConstraint(model, data)
            observation = task.observe(data)
            total += task.step_reward - task.cost(action, observation)
            if not task.heights[0] <= observation[0] <= task.heights[1]:
                break
        # The speeds of the steps add up to the distance covered over the length of one step.
        speeds = (task.position(data) - origin) / (_FRAME_SKIP * model.opt.timestep)
        return total + task.speed_reward * speeds


def build(name: str, rollouts: int, seed: int) -> Robot:
    """The robot "ant" or "humanoid", with the first starts that Gymnasium draws from `seed`."""
    task, env = (_ANT, AntEnv()) if name == "ant" else (_HUMANOID, HumanoidEnv())
    env.np_random = np.random.default_rng(seed)
    starts = []
    for _ in range(rollouts):
        env.reset()
        starts.append(env.state_vector())
    # Gymnasium rounds the limits to float32.
    limit = env.model.actuator_ctrlrange[:, 1].astype(np.float32).astype(float)
    return Robot(task, env.model, limit, starts)


def _ant_observation(data: mujoco.MjData) -> np.ndarray:
    return np.concatenate((data.qpos[2:], data.qvel, data.cfrc_ext.ravel().clip(-1.0, 1.0)))


def _ant_position(data: mujoco.MjData) -> float:
    return data.body("torso").xpos[0]


def _ant_cost(action: np.ndarray, observation: np.ndarray) -> float:
    forces = observation[27:]
    return 0.5 * action.dot(action) + 5e-4 * forces.dot(forces)


def _humanoid_observation(data: mujoco.MjData) -> np.ndarray:
    parts = data.qpos[2:], data.qvel, data.cinert, data.cvel, data.qfrc_actuator, data.cfrc_ext
    return np.concatenate(parts, axis=None)


def _humanoid_position(data: mujoco.MjData) -> float:
    """Of the centre of mass."""
    return data.subtree_com[0, 0]


def _humanoid_cost(action: np.ndarray, observation: np.ndarray) -> float:
    return 0.1 * action.dot(action)


_ANT = Task(_ant_observation, _ant_position, _ant_cost, 1.0, 1.0, (0.2, 1.0))
_HUMANOID = Task(_humanoid_observation, _humanoid_position, _humanoid_cost, 1.25, 5.0, (1.0, 2.0))
