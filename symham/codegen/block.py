"""Straight-line code, in which each shared subexpression is computed once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from symham.codegen.graph import Node
from symham.codegen.printer import Printer, joined_terms

WIDTH = 84


class Block:
    """Writes statements, after the temporaries that they need.

    Args:
        roots: Every node that `statement` will be given.
        fresh_names: Supplies the names of temporaries.
        stored: The text of nodes that are computed elsewhere.
    """

    def __init__(self, roots: Iterable[Node], fresh_names: Iterator[str], stored: Mapping[Node, str]) -> None:
        self.lines: list[str] = []
        self.fresh_names = fresh_names
        self.names = dict(stored)
        self.printer = Printer(self.names)
        self.prepared: set[Node] = set(stored)
        self.uses = _count_uses(roots, stored)

    def statement(self, target: str, node: Node) -> None:
        """Write `target` followed by the node's value, as in ``statement("out[0] =", node)``."""
        self._prepare(node)
        self.lines.append(f"{target} {self.printer.text(node)}")

    def _prepare(self, root: Node) -> None:
        pending = [root]
        while pending:
            node = pending[-1]
            waiting = [operand for operand in node.operands if operand not in self.prepared]
            if waiting and node not in self.prepared:
                pending.extend(reversed(waiting))
                continue
            pending.pop()
            if node not in self.prepared:
                self.prepared.add(node)
                self._shorten(node)
                if self.uses[node] > 1 and not _is_trivial(node):
                    self._name(node)

    def _name(self, node: Node) -> None:
        if node not in self.names:
            name = next(self.fresh_names)
            self.lines.append(f"{name} = {self.printer.text(node)}")
            self.names[node] = name

    def _shorten(self, node: Node) -> None:
        if not node.operands or len(self.printer.text(node)) <= WIDTH:
            return
        if node.operation == "+":
            self._accumulate(node)
            return
        for operand in sorted(node.operands, key=lambda operand: -len(self.printer.text(operand))):
            if not _is_trivial(operand) and len(self.printer.text(node)) > WIDTH:
                self._name(operand)

    def _accumulate(self, total: Node) -> None:
        rows: list[list[str]] = []
        for term in self.printer.terms(total):
            if not rows or len(" ".join([*rows[-1], term])) > WIDTH:
                rows.append([])
            rows[-1].append(term)
        name = next(self.fresh_names)
        self.lines.append(f"{name} = {joined_terms(rows[0])}")
        self.lines.extend(f"{name} += {joined_terms(row)}" for row in rows[1:])
        self.names[total] = name


def _is_trivial(node: Node) -> bool:
    """A leaf, its negative, or a constant denominator."""
    if node.operation == "/":
        return node.operands[0].operation == "number"
    return not node.operands or (node.operation == "-" and not node.operands[0].operands)


def _count_uses(roots: Iterable[Node], stored: Mapping[Node, str]) -> Counter[Node]:
    uses: Counter[Node] = Counter()
    pending = list(roots)
    while pending:
        node = pending.pop()
        uses[node] += 1
        if uses[node] == 1 and node not in stored:
            pending.extend(node.operands)
    return uses
