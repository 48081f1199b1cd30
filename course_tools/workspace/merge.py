"""Three-way merge of a learner's exercise notebook into the course's current version."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from course_utils.import_migration import migrate_imports

from .cell_matching import match_learner_cells, match_versions
from .fingerprints import (
    ANSWER,
    CODE,
    Cell,
    Fingerprint,
    Version,
    fingerprint_exercises,
    get_kind,
    hash_cell,
    hash_text,
)
from .statements import find_definitions, find_global_names, split_statements

RETAINED_HEADER = "# Kept from your previous version of this notebook."


@dataclass
class MergedCell:
    cell: Cell
    is_supplied: bool = False  # the current version's own text
    # Statements of a superseded course cell. They stay only if the learner's code needs them.
    obsolete_digests: Collection[str] = ()


def resolve_cell(
    cell: Cell, base: Fingerprint | None, current: Fingerprint | None
) -> tuple[MergedCell | None, MergedCell | None]:
    """What replaces the `current` cell, and what follows it, given the learner's `cell`."""
    digest = hash_cell(cell)
    if current and digest == current.digest:
        return MergedCell(cell, is_supplied=True), None  # The learner's outputs are still valid.
    if base is None:
        return None, MergedCell(cell)
    if digest == base.digest:
        is_needed = base.kind == CODE
        return None, MergedCell(cell, False, base.statement_digests) if is_needed else None
    if current and (base.kind == ANSWER or base.digest == current.digest):
        return MergedCell(cell), None
    return None, MergedCell(cell, False, base.statement_digests)


def arrange_cells(
    learner_cells: Sequence[Cell], base: Version, current_cells: Sequence[Cell]
) -> list[MergedCell]:
    """Interleave the cells. An added cell stays after the course cell that preceded it."""
    current = fingerprint_exercises(current_cells)
    base_indices = match_learner_cells(learner_cells, base)
    current_indices = match_versions(base, current)
    base_by_digest = {cell.digest: cell for cell in base}
    current_digests = {cell.digest for cell in current if cell.kind != ANSWER}

    # groups[i] is current cell i and what follows it; groups[-1] precedes the first cell.
    groups = {index: [MergedCell(cell, True)] for index, cell in enumerate(current_cells)}
    groups[anchor := -1] = []
    matched_indices, defined_names = set(), set()
    for index, cell in enumerate(learner_cells):
        base_cell = current_cell = None
        if index in base_indices:
            base_cell = base[base_indices[index]]
            if base_indices[index] in current_indices:
                matched_indices.add(anchor := current_indices[base_indices[index]])
                current_cell = current[anchor]
        elif hash_cell(cell) not in current_digests:
            base_cell = base_by_digest.get(hash_cell(cell))  # a spare copy of a stub, say
        replacement, addition = resolve_cell(cell, base_cell, current_cell)
        if replacement:
            groups[anchor][0] = replacement
        if addition:
            groups[anchor].append(addition)
        if get_kind(cell) == CODE and hash_cell(cell) not in base_by_digest:
            defined_names.update(find_definitions(cell["source"]))

    # If the learner replaced a stub with a definition in another cell, the stub would rebind it.
    for index in set(current_indices.values()) - matched_indices:
        if current[index].kind == ANSWER and current[index].section in defined_names:
            del groups[index][0]
    return [merged for index in sorted(groups) for merged in groups[index]]


def select_statements(merged: MergedCell, required: set[str], supplied: set[str]) -> str:
    """The source to keep of a learner's code cell. Updates `required`, the unresolved names."""
    source, kept = merged.cell["source"], []
    for statement in reversed(split_statements(source)):
        bound, read = find_global_names(statement)
        if hash_text(statement) not in merged.obsolete_digests or bound & (required - supplied):
            kept.append(statement)
            required.difference_update(bound)
            required.update(read)
    source = "\n".join(reversed(kept))
    if merged.obsolete_digests and source.strip():
        source = source.strip("\n")
        # A cell magic must stay on the first line.
        return source if source.startswith("%%") else f"{RETAINED_HEADER}\n{source}"
    return source


def carry_code_cell(cell: Cell, source: str) -> Cell:
    """All of the learner's code enters the upgraded notebook here, as `source`."""
    source = migrate_imports(source)
    if source == cell["source"]:
        return cell
    return cell | {"source": source, "outputs": [], "execution_count": None}


def merge_cells(
    learner_cells: Sequence[Cell], base: Version, current_cells: Sequence[Cell]
) -> list[Cell]:
    """Apply to `current_cells` the changes that turned version `base` into `learner_cells`.

    An answer replaces its stub. If both sides changed another cell, the learner's text follows
    the course's. Imports and definitions that the course dropped stay if the learner uses them.
    """
    arranged = arrange_cells(learner_cells, base, current_cells)
    supplied_names: list[set[str]] = [set()]  # bound by the course's cells before each index
    for merged in arranged:
        is_course_code = merged.is_supplied and get_kind(merged.cell) == CODE
        bound = find_global_names(merged.cell["source"])[0] if is_course_code else set()
        supplied_names.append(supplied_names[-1] | bound)

    cells, required = [], set[str]()
    for merged, supplied in reversed(list(zip(arranged, supplied_names))):
        if merged.is_supplied or get_kind(merged.cell) != CODE:
            cells.append(merged.cell)
        elif (source := select_statements(merged, required, supplied)).strip():
            cells.append(carry_code_cell(merged.cell, source))
    return cells[::-1]
