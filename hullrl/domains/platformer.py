"""A small side-scrolling platform game: a simulator to learn from, not a model."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from hullrl._arrays import as_count
from hullrl.errors import InputError

Observation = tuple[int, str, str, bool]


class _Macro(NamedTuple):
    """A run-up and a jump. Distances are in tiles."""

    reach: float
    wobble: float
    height: int
    delay: int


class _Stretch(NamedTuple):
    obstacle: str
    width: int
    prize: str


_MACROS = {
    "dash": _Macro(reach=3.0, wobble=0.7, height=1, delay=0),
    "creep": _Macro(reach=4.0, wobble=0.4, height=0, delay=2),
    "leap": _Macro(reach=3.0, wobble=0.9, height=2, delay=1),
    "stomp": _Macro(reach=2.0, wobble=0.6, height=1, delay=1),
}
_OBSTACLES = {"flat": 0.2, "pit": 0.35, "spikes": 0.2, "walker": 0.25}
_PRIZES = {"none": (0, 0), "coin": (2, 1), "gem": (6, 2)}  # Points, and the height they hang at.
_TOP_SPEED, _TILES_PER_SPEED = 2, 0.4
_STOMP_POINTS, _FLAG_POINTS = 5, 20
_PICTURES = {"flat": "_", "pit": " ", "spikes": "^", "walker": "w"}
_PICTURES |= {"none": " ", "coin": "o", "gem": "*"}


@dataclass
class _Player:
    place: int = 0
    speed: int = 0
    shielded: bool = True


class Platformer:
    """Run through a random level to the flag, for points. It has Gymnasium's `reset` and `step`.

    A level is a row of stretches, each with an obstacle and perhaps a prize above it. An action
    is the number of one of `actions`, and plays a whole stretch. A pit ends the run; so do spikes
    and walkers, once the shield is spent. Hesitating costs points, and the flag pays 20.

    The observation is `(stretch, obstacle, prize, shielded)`. The level's difficulty, each
    obstacle's width and the player's speed are hidden, so a learned model is only approximate.

    Examples
    --------
    >>> game = Platformer()
    >>> game.reset(seed=0)[0]
    (0, 'flat', 'none', True)
    """

    actions = tuple(_MACROS)
    action_space = SimpleNamespace(n=len(_MACROS))

    def __init__(self, stretches: int = 10) -> None:
        self.stretches = as_count(stretches, "stretches", least=1)
        self._generator = np.random.default_rng()
        self._level: list[_Stretch] = []
        self._player: _Player | None = None

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Build a new level, and return the first observation."""
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        draw, count = self._generator, self.stretches - 1
        obstacles = draw.choice(list(_OBSTACLES), count, p=list(_OBSTACLES.values())).tolist()
        widths = 1 + draw.binomial(2, draw.uniform(0.1, 0.7), count)
        prizes = draw.choice(list(_PRIZES), count).tolist()
        self._level = [
            _Stretch("flat", 1, "none"),
            *map(_Stretch, obstacles, widths.tolist(), prizes, strict=False),
        ]
        self._player = _Player()
        return self._observe(self._player), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Play one stretch; return the observation, the points, and whether the run is over."""
        if (player := self._player) is None:
            raise InputError("no run is under way; call `reset` first")
        if action not in range(len(self.actions)):
            raise InputError(f"an action is the position of one of {self.actions}, not {action!r}")
        points, alive = self._jump(player, self.actions[action], self._level[player.place])
        player.place += 1
        if alive and player.place < self.stretches:
            return self._observe(player), float(points), False, False, {}
        self._player = None
        ending = (player.place, "flag" if alive else "fallen", "none", False)
        return ending, float(points + alive * _FLAG_POINTS), True, False, {}

    def render(self) -> str:
        """Return the level as two lines of text: the prizes and the player, over the ground."""
        place = None if self._player is None else self._player.place
        sky, ground = "", ""
        for at, (obstacle, width, prize) in enumerate(self._level):
            sky += (" @ " if at == place else "   ") + _PICTURES[prize].center(width)
            ground += "___" + _PICTURES[obstacle] * width
        return f"{sky}  F\n{ground}___"

    def _observe(self, player: _Player) -> Observation:
        stretch = self._level[player.place]
        return player.place, stretch.obstacle, stretch.prize, player.shielded

    def _jump(self, player: _Player, name: str, stretch: _Stretch) -> tuple[int, bool]:
        macro = _MACROS[name]
        run_up = 0 if name == "creep" else player.speed * _TILES_PER_SPEED
        landing = self._generator.normal(macro.reach + run_up, macro.wobble)
        player.speed = min(player.speed + 1, _TOP_SPEED) if name == "dash" else 0
        worth, height = _PRIZES[stretch.prize]
        points = worth * (macro.height == height) - macro.delay
        if stretch.obstacle == "walker" and name == "stomp" and abs(landing - stretch.width) < 0.8:
            return points + _STOMP_POINTS, True
        if stretch.obstacle == "flat" or landing > stretch.width + 0.3:
            return points, True
        alive = player.shielded and stretch.obstacle != "pit"
        player.shielded, player.speed = False, 0
        return points, alive
