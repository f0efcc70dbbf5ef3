"""Stepping an environment from any state, on copies of its attributes.

An attribute is *constant* until a call changes it. It is then *scratch*, and withheld from `step`,
until `step` reads it before writing it; from then on it is *state*. So a record such as
`last_action` multiplies no states. Each such discovery starts the search again.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import is_
from sys import getsizeof
from typing import Any

from hullrl.io.environments.chance import Chance, Inexact
from hullrl.io.environments.snapshots import clone, clone_attributes, differ, freeze

# These change neither observations nor rewards, and would only add a clock or a side effect.
_BYSTANDERS = frozenset(
    {
        *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Autoreset"),
        *("RecordEpisodeStatistics", "MORecordEpisodeStatistics"),
        *("RecordVideo", "HumanRendering", "RenderCollection"),
    }
)
_AUDIT_SHARE = 3_000  # Comparing constants visits this many objects each time the steps double.

Values = tuple[Any, ...]


class Discovery(BaseException):
    """An attribute has a new role, so what was found so far is void."""


@dataclass
class Layer:
    """The environment or one of its wrappers, with the roles of its attributes."""

    owner: Any
    state: list[str] = field(default_factory=list)
    scratch: set[str] = field(default_factory=set)

    def promote(self, names: set[str]) -> None:
        """Count these attributes as state."""
        self.state += sorted(names)
        self.scratch -= names


def layers_of(env: Any) -> list[Layer]:
    """Return the wrappers that matter, outermost first, and then the environment."""
    chain = [env]
    while getattr(chain[-1], "unwrapped", chain[-1]) is not chain[-1] and hasattr(chain[-1], "env"):
        chain.append(chain[-1].env)
    if not all(hasattr(link, "__dict__") for link in chain):
        raise Inexact("it keeps its state where it cannot be copied")
    return [Layer(link) for link in chain if not _is_bystander(type(link))]


def _is_bystander(kind: type) -> bool:
    return kind.__name__ in _BYSTANDERS and kind.__module__.split(".")[0].endswith("gymnasium")


class _Missing:
    """The value of a state attribute that has not been set yet."""


class Sandbox:
    """An environment whose attributes are copies. Use it inside `installed()`."""

    def __init__(self, layers: list[Layer], chance: Chance) -> None:
        self.env, self.names = layers[0].owner, [name for one in layers for name in one.state]
        self._layers, self._chance, self._withholding = layers, chance, False
        owners = {id(layer.owner): layer.owner for layer in layers}
        copies = dict(owners)
        self._pristine = [
            clone_attributes(vars(layer.owner) | wiring, copies, chance)
            for layer, wiring in zip(layers, self._wiring(), strict=True)
        ]
        self._constants = [
            {name: value for name, value in own.items() if name not in {*one.state, *one.scratch}}
            for one, own in zip(layers, self._pristine, strict=True)
        ]
        self._live: list[dict[str, Any]] = [{} for _ in layers]
        self._known = [
            {*one.state, *one.scratch, *own}
            for one, own in zip(layers, self._pristine, strict=True)
        ]
        self._slots = [
            (live, name) for live, one in zip(self._live, layers, strict=True) for name in one.state
        ]
        self._parts = list(zip(self._live, self._constants, self._known, strict=True))
        self._shared = owners | {id(v): v for own in self._constants for v in own.values()}
        self._opaque: dict[int, Hashable] = {key: ("constant", key) for key in self._shared}
        self._prints, self._size = self._fingerprints()
        self._calls = self._next_audit = 0

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Swap the copies in, and the caller's own attributes back whatever happens."""
        originals = [(type(layer.owner), vars(layer.owner)) for layer in self._layers]
        try:
            for layer, live, (kind, _) in zip(self._layers, self._live, originals, strict=True):
                traps = {name: _Trap(self._trip(layer, kind, name)) for name in layer.scratch}
                watched = type(kind.__name__, (kind,), {"__slots__": (), **traps})
                object.__setattr__(layer.owner, "__class__", watched)
                object.__setattr__(layer.owner, "__dict__", live)
            yield
        finally:
            for layer, (kind, attributes) in zip(self._layers, originals, strict=True):
                object.__setattr__(layer.owner, "__class__", kind)
                object.__setattr__(layer.owner, "__dict__", attributes)

    def reset(self) -> Any:
        """Begin an episode, and return what `reset` does. `env.step` may follow."""
        self._withholding, copies = False, dict(self._shared)
        for live, pristine in zip(self._live, self._pristine, strict=True):
            live.clear()
            live.update({name: clone(v, copies, self._chance) for name, v in pristine.items()})
        result = self.env.reset()
        self._review(reordered=True)
        return result

    def step(self, values: Values, mutable: bool, action: Any) -> Any:
        """Put the environment in a captured state, and return what `step` does there."""
        self._withholding = True
        for live, constants, _ in self._parts:
            live.clear()
            live.update(constants)
        for (live, name), value in zip(
            self._slots, self.copied(values) if mutable else values, strict=False
        ):
            if value is not _Missing:
                live[name] = value
        result = self.env.step(action)
        self._review(reordered=False)
        return result

    def capture(self) -> tuple[Hashable, Values]:
        """Return the present state's key and its values. They are one object if immutable."""
        values = tuple([live.get(name, _Missing) for live, name in self._slots])
        return freeze(values, dict(self._opaque)), values

    def copied(self, values: Values) -> Values:
        """Return values that no later call can change."""
        return clone(values, dict(self._shared), self._chance)  # type: ignore[no-any-return]

    def audit(self) -> None:
        """Look for constants that were changed in place."""
        self._next_audit = self._calls + 1 + self._calls * self._size // _AUDIT_SHARE
        for layer, then, now in zip(
            self._layers, self._prints, self._fingerprints()[0], strict=True
        ):
            if changed := {name for name in then if differ(then[name], now[name])}:
                layer.promote(changed)
                raise Discovery

    def _review(self, *, reordered: bool) -> None:
        """Look for constants that were assigned to, and for new attributes."""
        for at, (live, constants, known) in enumerate(self._parts):
            now = map(live.get, constants) if reordered else live.values()
            if not (
                all(map(is_, now, constants.values(), strict=False)) and known.issuperset(live)
            ):
                changed = {n for n, v in constants.items() if live.get(n, _Missing) is not v}
                if changed := changed | (live.keys() - known):
                    self._layers[at].scratch |= changed
                    raise Discovery
        self._calls += 1
        if self._calls >= self._next_audit:
            self.audit()

    def _fingerprints(self) -> tuple[list[dict[str, Hashable]], int]:
        """Return a key for each constant, and roughly how many objects that took."""
        owners: dict[int, Hashable] = {id(layer.owner): None for layer in self._layers}
        prints, size = [], 0
        for constants in self._constants:
            keys = {}
            for name, value in constants.items():
                keys[name] = freeze(value, met := dict(owners))
                size += len(met) + getsizeof(value) // 1000
            prints.append(keys)
        return prints, size

    def _wiring(self) -> list[dict[str, Any]]:
        """Return the attributes that bypass the bystanders and turn rendering off."""
        innermost = {"render_mode": None} if "render_mode" in vars(self._layers[-1].owner) else {}
        if hasattr(type(self._layers[-1].owner), "_np_random"):
            innermost["_np_random"] = None
        return [*({"env": layer.owner} for layer in self._layers[1:]), innermost]

    def _trip(self, layer: Layer, kind: type, name: str) -> Callable[[], Any]:
        def read() -> Any:
            if not self._withholding:
                return getattr(kind, name)
            layer.promote({name})
            raise Discovery

        return read


class _Trap:
    """A class attribute that is only reached while the instance lacks one of its name."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self._read = read

    def __get__(self, instance: Any, owner: type) -> Any:
        return self._read()
