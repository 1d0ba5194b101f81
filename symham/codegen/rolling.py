"""Finds the repetition in a large routine, so that it can be written as a few loops.

Compilation takes time in proportion to the length of the code, and a lattice repeats a few expressions
thousands of times. So the graph is cut into tasks: the outputs, the terms of long sums, and the costly
values that several of those share. Tasks that differ only in their entries and numbers form a loop.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from symham.codegen.graph import CALL_SIZE, Graph, Node

# In nodes and outputs. Below this, straight code compiles at once and runs faster.
SMALLEST_ROLLED_ROUTINE = 160
SHORTEST_LOOP = 4
LONGEST_LOOP = 100_000  # Numba does not cache code that reads a table above a megabyte.
LONG_SUM = 12
WORTH_STORING = CALL_SIZE + 1

# For each operation, operands first: its name, its detail, and its operands. An operand is the position of
# an earlier operation, or a string for a leaf: "number", the name of an array, or STORED.
Shape = tuple[tuple[str, Any, tuple[int | str, ...]], ...]
STORED = "stored value"


@dataclass(frozen=True, eq=False)
class Task:
    """Compute `node` for `target`: the position of an output, or a node whose value is stored.

    Attributes:
        adds: Whether `node` is one term of `target`.
        stage: Tasks read only what tasks of earlier stages wrote.
        shape: The computation, without its leaves.
        leaves: The numbers, entries and stored nodes that it reads, in the order of `shape`.
    """

    target: int | Node
    node: Node
    adds: bool
    stage: int
    shape: Shape
    leaves: tuple[Node, ...]


def find_loops(graph: Graph, outputs: Sequence[Node]) -> tuple[list[list[Task]], dict[Node, int]]:
    """The loops, and the stage at which each node that they might read or write is complete."""
    if len(graph.nodes) + len(outputs) < SMALLEST_ROLLED_ROUTINE:
        return [], {}
    stages: dict[Node, int] = {}
    alike: dict[tuple[Any, ...], list[Task]] = defaultdict(list)

    def add_task(target: int | Node, node: Node, adds: bool) -> int:
        shape, leaves = _dissect(node, stages)
        stage = 1 + max((stages.get(leaf, 0) for leaf in leaves), default=0)
        alike[stage, adds, type(target), shape].append(Task(target, node, adds, stage, shape, leaves))
        return stage

    for node in _cuts(graph, outputs):
        parts = node.operands if _is_long_sum(node) else (node,)
        stages[node] = max(add_task(node, part, part is not node) for part in parts)
    for position, node in enumerate(outputs):
        add_task(position, node, False)
    for tasks in alike.values():
        if isinstance(tasks[0].target, Node) and not tasks[0].adds:
            tasks.sort(key=lambda task: task.node.first_leaf)  # Evenly spaced entries need no table.
    loops = [
        tasks[start : start + LONGEST_LOOP]
        for tasks in alike.values()
        if len(tasks) >= SHORTEST_LOOP
        for start in range(0, len(tasks), LONGEST_LOOP)
    ]
    return loops, stages


def _is_long_sum(node: Node) -> bool:
    return node.operation == "+" and len(node.operands) >= LONG_SUM


def _is_condition(node: Node) -> bool:
    return node.operation not in ("+", "-", "*", "/", "**", "call")


def _cuts(graph: Graph, outputs: Sequence[Node]) -> list[Node]:
    """The long sums and the costly nodes that several tasks need, operands first."""
    several = object()
    owners: dict[Node, Hashable] = {}

    def claim(node: Node, owner: Hashable) -> None:
        owners[node] = owner if owners.get(node, owner) == owner else several

    for position, node in enumerate(outputs):
        claim(node, position)
    cuts = []
    for node in reversed(graph.nodes.values()):
        if node not in owners:
            continue
        shared = owners[node] is several and node.size >= WORTH_STORING and not _is_condition(node)
        if shared or _is_long_sum(node):
            cuts.append(node)
        for position, operand in enumerate(node.operands):
            claim(operand, (node, position) if _is_long_sum(node) else node if shared else owners[node])
    return cuts[::-1]


def _dissect(root: Node, stored: Collection[Node]) -> tuple[Shape, tuple[Node, ...]]:
    operations: list[tuple[str, Any, tuple[int | str, ...]]] = []
    positions: dict[Node, int] = {}
    leaves: list[Node] = []

    def is_leaf(node: Node) -> bool:
        return node in stored or node.operation in ("number", "entry")

    def record(operation: str, detail: Any, operands: Sequence[Node]) -> None:
        leaves.extend(filter(is_leaf, operands))
        operations.append((operation, detail, tuple(map(reference, operands))))

    def reference(node: Node) -> int | str:
        if node in stored:
            return STORED
        if node.operation == "entry":
            return node.detail.array
        return "number" if node.operation == "number" else positions[node]

    def visit(node: Node) -> None:
        if not is_leaf(node) and node not in positions:
            for operand in node.operands:
                visit(operand)
            positions[node] = len(operations)
            record(node.operation, node.detail, node.operands)

    visit(root)
    record("result", None, (root,))
    return tuple(operations), tuple(leaves)
