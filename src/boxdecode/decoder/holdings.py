"""What each of a decoder's outputs holds."""

from collections.abc import Iterator

from boxdecode.abi.job import Rule
from boxdecode.decoder.decoder import Decoder
from boxdecode.families.recipe import Level
from boxdecode.options import Key

_EXTRAS = {Rule.LISTED: "class_ids"}


def placed_roles(decoder: Decoder) -> Iterator[tuple[Key, str, Level | None]]:
    """An output's key, a role that lies in it, and that role's level. A mask basis belongs to no level."""
    setup = decoder._first_case().pool.setup
    recipe, basis = setup.plan.recipe, setup.plan.params.mask_basis_input
    ports: list[tuple[int, str, Level | None]] = [
        (channels.port.index, _EXTRAS.get(recipe.rule, "objectness") if role == "extra" else role, level)
        for level in recipe.levels
        for role, channels in level.channels.items()
    ]
    for port, role, level in ports + ([] if basis is None else [(basis, "basis", None)]):
        if (index := setup.wiring.places[port][0]) < len(decoder._keys):  # Class ids may be no output's.
            yield decoder._keys[index], role, level


def output_roles(decoder: Decoder) -> dict[Key, list[str]]:
    roles: dict[Key, dict[str, None]] = {}
    for key, role, _level in placed_roles(decoder):
        roles.setdefault(key, {})[role] = None
    return {key: list(held) for key, held in roles.items()}
