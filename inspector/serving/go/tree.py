"""What Ollama reads off a template's syntax tree, and how it edits the tree before running it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from gotpl import TemplateSyntaxError
from gotpl.compile.compiler import compile_template
from gotpl.compile.instructions import Program
from gotpl.parse import nodes
from gotpl.parse.parser import parse_template

OLLAMA_FUNCTIONS = ("json", "currentDate", "yesterdayDate", "toTypeScriptType")
PRINT = "printed value"
"""The function that each action ends in, since gotpl cannot be told how a map or a list prints."""
_BRANCHES = (nodes.IfNode, nodes.WithNode, nodes.RangeNode)
_RESPONSE = parse_template("{{ .Response }}").root.nodes


@dataclass(frozen=True)
class GoTemplate:
    names: frozenset[str]
    """Its fields and variables, in lower case. They decide what Ollama hands it."""
    thinks: bool
    whole: Program
    up_to_response: Program | None
    """For the last exchange, where the template has no `.Messages`. None if Ollama crashes in cutting it."""


@lru_cache(maxsize=32)
def parsed(source: str) -> GoTemplate:
    tree = parse_template(source, functions=OLLAMA_FUNCTIONS)
    bodies = (tree.root, *(definition.body for definition in tree.definitions))
    names = frozenset(name.lower() for body in bodies for name in _names(body))
    if not names & {"messages", "response"}:
        tree = replace(tree, root=nodes.ListNode((*tree.root.nodes, *_RESPONSE)))
    definitions = tuple(replace(definition, body=_printing(definition.body)) for definition in tree.definitions)
    whole = compile_template(replace(tree, root=_printing(tree.root), definitions=definitions), source=source)
    cutter = _Cutter()
    cut = compile_template(_printing(cutter.body(tree.root)), source=source)
    return GoTemplate(names, _has_thinking_tags(tree.root), whole, None if cutter.crashes else cut)


def _terms(pipeline: nodes.PipeNode) -> Iterator[nodes.TermNode]:
    for command in pipeline.commands:
        for term in command.arguments:
            # Ollama does not look into `(...).Field`.
            if isinstance(term, nodes.ParenthesizedNode) and not term.fields:
                yield from _terms(term.pipeline)
            else:
                yield term


def _bodies(node: nodes.TemplateNode) -> list[nodes.ListNode]:
    return [*filter(None, (node.body, node.else_body))] if isinstance(node, _BRANCHES) else []


def _own_terms(node: nodes.TemplateNode) -> list[nodes.TermNode]:
    pipeline = getattr(node, "pipeline", None)
    return [*_terms(pipeline)] if pipeline else []


def _names(body: nodes.ListNode) -> Iterator[str]:
    for node in body.nodes:
        if isinstance(node, nodes.TemplateCallNode) and node.pipeline is None:
            raise TemplateSyntaxError("Ollama takes no `template` action without a value", position=node.start)
        for term in _own_terms(node):
            yield from term.fields if isinstance(term, nodes.FieldNode | nodes.VariableNode) else ()
        for inner in _bodies(node):
            yield from _names(inner)


def _has_thinking_tags(root: nodes.ListNode) -> bool:
    """Whether text stands at both ends of a block that uses a message's `.Thinking`."""
    tags = {0: "", -1: ""}

    def uses(node: nodes.TemplateNode, field: str) -> bool:
        return any(isinstance(term, nodes.FieldNode) and term.fields[0] == field for term in _own_terms(node))

    def visit(body: nodes.ListNode, is_in_messages: bool) -> None:
        for node in body.nodes:
            is_inside = uses(node, "Messages") if isinstance(node, nodes.RangeNode) else is_in_messages
            if is_inside and uses(node, "Thinking"):
                ends = {side: body.nodes[side] for side in tags}
                tags.update({side: end.text.strip() for side, end in ends.items() if isinstance(end, nodes.TextNode)})
            for inner in _bodies(node):
                visit(inner, is_inside)

    visit(root, False)
    return all(tags.values())


class _Cutter:
    """Drops all that follows the first `.Response` in an action. A branch's condition does not count."""

    def __init__(self) -> None:
        self.is_past = self.crashes = False

    def body(self, body: nodes.ListNode) -> nodes.ListNode:
        kept = (self._node(node) for node in body.nodes if not self.is_past)
        return nodes.ListNode(tuple(filter(None, kept)))

    def _node(self, node: nodes.TemplateNode) -> nodes.TemplateNode | None:
        if isinstance(node, _BRANCHES):
            body = self.body(node.body)
            self.crashes |= self.is_past and node.else_body is not None
            return replace(node, body=body, else_body=node.else_body and self.body(node.else_body))
        if isinstance(node, nodes.ActionNode):
            pipeline = self._pipeline(node.pipeline)
            return replace(node, pipeline=pipeline) if pipeline else None
        return node

    def _pipeline(self, pipeline: nodes.PipeNode) -> nodes.PipeNode | None:
        commands = []
        for command in pipeline.commands:
            kept = (self._term(term) for term in command.arguments if not self.is_past)
            if not (arguments := tuple(filter(None, kept))):
                return None
            commands.append(replace(command, arguments=arguments))
        return replace(pipeline, commands=tuple(commands))

    def _term(self, term: nodes.TermNode) -> nodes.TermNode | None:
        if isinstance(term, nodes.ParenthesizedNode) and not term.fields:
            pipeline = self._pipeline(term.pipeline)
            return replace(term, pipeline=pipeline) if pipeline else None
        self.is_past = isinstance(term, nodes.FieldNode) and "Response" in term.fields
        return term


def _printing(body: nodes.ListNode) -> nodes.ListNode:
    def rewritten(node: Any) -> Any:
        if isinstance(node, _BRANCHES):
            return replace(node, body=_printing(node.body), else_body=node.else_body and _printing(node.else_body))
        if not isinstance(node, nodes.ActionNode) or node.pipeline.declarations:
            return node
        place = (node.start, node.end)
        call = (nodes.IdentifierNode(PRINT, *place), nodes.ParenthesizedNode(node.pipeline, (), *place))
        return replace(node, pipeline=replace(node.pipeline, commands=(nodes.CommandNode(call, *place),)))

    return nodes.ListNode(tuple(map(rewritten, body.nodes)))
