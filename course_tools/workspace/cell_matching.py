"""Match cells between versions of an exercise notebook. Cell ids are positional, so unusable."""

from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher

from .fingerprints import (
    ANSWER,
    CODE,
    Cell,
    Fingerprint,
    Version,
    get_kind,
    hash_cell,
    hash_statements,
)
from .statements import find_definitions


def get_match_key(fingerprint: Fingerprint) -> str:
    return f"answer {fingerprint.section}" if fingerprint.kind == ANSWER else fingerprint.digest


def list_match_keys(cells: Sequence[Cell], base: Version) -> list[str]:
    """A key for each of a learner's `cells`. All definitions of one exercise share a key."""
    keys_by_digest = {cell.digest: get_match_key(cell) for cell in base}
    keys_by_name = {cell.section: get_match_key(cell) for cell in base if cell.kind == ANSWER}
    keys = []
    for cell in cells:
        digest = hash_cell(cell)
        names = find_definitions(cell["source"]) if get_kind(cell) == CODE else []
        answer_key = next((keys_by_name[name] for name in names if name in keys_by_name), None)
        keys.append(keys_by_digest.get(digest) or answer_key or digest)
    return keys


def match_equal_keys(
    matches: dict[int, int], keys: Sequence[Hashable], other_keys: Sequence[Hashable]
) -> None:
    """Add to `matches` (index in `keys` to index in `other_keys`) the unmatched equal pairs."""
    available = sorted(set(range(len(other_keys))) - set(matches.values()))
    for index, key in enumerate(keys):
        candidates = [other for other in available if other_keys[other] == key]
        if candidates and index not in matches:
            matches[index] = candidates[0]
            available.remove(candidates[0])


def match_learner_cells(cells: Sequence[Cell], base: Version) -> dict[int, int]:
    """Map indices of `cells` to indices of `base`. Cells that the learner added are omitted."""
    keys, base_keys = list_match_keys(cells, base), list(map(get_match_key, base))
    opcodes = SequenceMatcher(None, keys, base_keys, autojunk=False).get_opcodes()
    spans = [(tag, range(*bounds[:2]), range(*bounds[2:])) for tag, *bounds in opcodes]
    matches: dict[int, int] = {}
    for tag, indices, base_indices in spans:
        if tag == "equal":
            matches |= zip(indices, base_indices)
    match_equal_keys(matches, keys, base_keys)  # cells that were moved

    # An unrecognized cell where a supplied cell is missing is an edit of that cell.
    for _, indices, base_indices in spans:
        for base_index in sorted(set(base_indices) - set(matches.values())):
            supplied = base[base_index]
            shared_counts = {
                index: len(set(hash_statements(cells[index])) & set(supplied.statement_digests))
                for index in indices
                if index not in matches
                and keys[index] not in base_keys
                and get_kind(cells[index]) == supplied.kind
            }
            if shared_counts:
                matches[max(shared_counts, key=shared_counts.__getitem__)] = base_index
    return matches


def match_versions(base: Version, current: Version) -> dict[int, int]:
    """Map indices of `base` to indices of `current`. Cells that the course removed are omitted."""
    criteria: list[Callable[[Fingerprint], Hashable]] = [
        lambda cell: (cell.section, get_match_key(cell)),
        get_match_key,
        lambda cell: (cell.section, cell.kind),
    ]
    matches: dict[int, int] = {}
    for get_key in criteria:
        match_equal_keys(matches, list(map(get_key, base)), list(map(get_key, current)))
    return matches
