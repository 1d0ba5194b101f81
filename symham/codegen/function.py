"""The source of a whole routine: its tables, its straight-line code and its loops."""

import itertools
import textwrap
from collections import defaultdict
from collections.abc import Sequence

from symham.codegen.block import Block
from symham.codegen.graph import Entry, Graph, Node
from symham.codegen.printer import number
from symham.codegen.rolling import STORED, Task, find_loops
from symham.derivation.routine import Routine

LARGEST_SCRATCH = 16_384  # Floats. More would not be safe on a thread's stack.
INDENT = "    "


def function(routine: Routine) -> str:
    """The definition of ``name(*inputs, out)``, for compiled callers, after any tables that it reads."""
    writer = _Writer(routine)
    body = [_docstring(routine.summary), *writer.body()]
    header = f"@compiled\ndef {routine.name}({', '.join([*routine.inputs, 'out'])}):\n"
    definition = header + textwrap.indent("\n".join(body), INDENT)
    return "\n\n\n".join(filter(None, ["\n".join(writer.tables.values()), definition]))


def plain_function(routine: Routine) -> str:
    """The same as plain Python with no loops, which runs on anything that has arithmetic."""
    outputs = lowered(routine)[1]
    block = Block(outputs, (f"t{k}" for k in itertools.count()), {})
    for k, node in enumerate(outputs):
        block.statement(f"out[{k}] =", node)
    body = textwrap.indent("\n".join([_docstring(routine.summary), *block.lines]), INDENT)
    return f"def {routine.name}({', '.join([*routine.inputs, 'out'])}):\n{body}"


def lowered(routine: Routine) -> tuple[Graph, list[Node]]:
    """A routine's graph, and the node of each output."""
    entries = {
        symbol: Entry(array, position)
        for array, symbols in routine.inputs.items()
        for position, symbol in enumerate(symbols)
    }
    graph = Graph(entries)
    return graph, [graph.value(output) for output in routine.outputs]


def _docstring(summary: str) -> str:
    """Any text, as a literal that nothing in it can end."""
    escaped = "".join(letter if letter.isprintable() else " " for letter in summary)
    return '"""' + escaped.replace("\\", "\\\\").replace('"', '\\"') + '"""'


class _Writer:
    def __init__(self, routine: Routine) -> None:
        self.graph, self.outputs = lowered(routine)
        self.loops, self.stages = find_loops(self.graph, self.outputs)
        self.name = routine.name
        self.tables: dict[tuple[str, ...], str] = {}
        self.table_names: dict[tuple[str, ...], str] = {}
        self.fresh_names = (name for k in itertools.count() if (name := f"t{k}") not in routine.inputs)
        self.index, self.work = (_unused(name, routine) for name in ("i", "work"))

        tasks = [task for loop in self.loops for task in loop]
        self.rolled: dict[int | Node, list[Node]] = defaultdict(list)
        for task in tasks:
            self.rolled[task.target].append(task.node)
        self.sums = dict.fromkeys(task.target for task in tasks if task.adds)
        written = [task.target for task in tasks]
        read = [leaf for task in tasks for leaf in task.leaves]
        kept = dict.fromkeys(node for node in [*self.sums, *written, *read] if node in self.stages)
        self.slots = {node: slot for slot, node in enumerate(kept)}

    def body(self) -> list[str]:
        loose = self._loose_statements()
        stored = {node: f"{self.work}[{slot}]" for node, slot in self.slots.items() if node in self.rolled}
        block = Block((node for _, _, node in loose), self.fresh_names, stored)
        if self.slots:
            allocate = "scratch" if len(self.slots) <= LARGEST_SCRATCH else "np.empty"
            block.lines.append(f"{self.work} = {allocate}({len(self.slots)})")
        if len(self.sums) > 1:
            block.lines += [f"for {self.index} in range({len(self.sums)}):"]
            block.lines += [f"{INDENT}{self.work}[{self.index}] = 0.0"]
        elif self.sums:
            block.lines.append(f"{self.work}[0] = 0.0")
        steps = [(loop[0].stage, loop) for loop in self.loops] + [(step[0], step[1:]) for step in loose]
        for _, step in sorted(steps, key=lambda step: step[0]):
            if isinstance(step, list):
                block.lines += self._loop(step)
            else:
                block.statement(*step)
        return block.lines

    def _loose_statements(self) -> list[tuple[int, str, Node]]:
        """What no loop computes: its stage, its left side and its value."""
        loose = []
        for node, slot in self.slots.items():
            if node in self.sums:
                rolled = set(self.rolled[node])
                if rest := [term for term in node.operands if term not in rolled]:
                    loose.append(
                        (self.stages[node], f"{self.work}[{slot}] +=", self.graph.combine("+", rest))
                    )
            elif node not in self.rolled:
                loose.append((self.stages[node], f"{self.work}[{slot}] =", node))
        last = 1 + max(self.stages.values(), default=0)
        outputs = enumerate(self.outputs)
        return loose + [(last, f"out[{k}] =", node) for k, node in outputs if k not in self.rolled]

    def _loop(self, tasks: Sequence[Task]) -> list[str]:
        graph = Graph()
        columns = zip(*(task.leaves for task in tasks), strict=True)
        nodes: list[Node] = []
        for operation, detail, references in tasks[0].shape:
            operands = [
                nodes[kind] if isinstance(kind, int) else self._leaf(graph, kind, next(columns))
                for kind in references
            ]
            nodes.append(graph.node(operation, operands, detail))
        (result,) = nodes[-1].operands
        targets = [task.target if isinstance(task.target, int) else self.slots[task.target] for task in tasks]
        array = "out" if isinstance(tasks[0].target, int) else self.work
        block = Block([result], self.fresh_names, {})
        block.statement(f"{array}[{self._position(targets)}] {'+=' if tasks[0].adds else '='}", result)
        return [f"for {self.index} in range({len(tasks)}):", *(INDENT + line for line in block.lines)]

    def _leaf(self, graph: Graph, kind: str, column: Sequence[Node]) -> Node:
        """What stands, in a loop's body, for the leaves that its tasks have in one place."""
        if kind == STORED:
            text = f"{self.work}[{self._position([self.slots[node] for node in column])}]"
        elif kind != "number":
            text = f"{kind}[{self._position([node.detail.position for node in column])}]"
        elif len(set(column)) == 1:
            return graph.number(column[0].detail)
        else:
            text = self._lookup("VALUES", [number(node.detail) for node in column], "")
        return graph.node("name", (), text)

    def _position(self, positions: Sequence[int]) -> str:
        """A formula in the loop's index where the positions are evenly spaced, and else a table."""
        start, steps = positions[0], {after - before for before, after in itertools.pairwise(positions)}
        if len(steps) > 1:
            return self._lookup("INDEX", [str(position) for position in positions], ", dtype=np.uint32")
        step = next(iter(steps), 0)
        if step == 0:
            return str(start)
        stride = self.index if abs(step) == 1 else f"{abs(step)}*{self.index}"
        return f"{start} - {stride}" if step < 0 else f"{stride} + {start}" if start else stride

    def _lookup(self, kind: str, items: list[str], options: str) -> str:
        key = (kind, *items)
        if key not in self.tables:
            name = self.table_names[key] = f"{self.name.upper()}_{kind}_{len(self.tables)}"
            rows = textwrap.fill(", ".join(items), 104, initial_indent=INDENT, subsequent_indent=INDENT)
            self.tables[key] = f"{name} = np.array([\n{rows},\n]{options})"
        return f"{self.table_names[key]}[{self.index}]"


def _unused(name: str, routine: Routine) -> str:
    return _unused(f"{name}_", routine) if name in routine.inputs else name
