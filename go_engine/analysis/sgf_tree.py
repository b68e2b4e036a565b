"""An SGF game tree whose property values stay as they were written, so that a copy loses nothing.

pysgf cannot serve here: it takes quadratic time, recurses on variations, and alters escaped text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from go_engine.common.errors import KosumiError
from go_engine.rules.sgf_tokens import iterate_tokens

_VALUE = re.compile(r"\[((?:[^\]\\]++|\\.)*+)\]", re.DOTALL)


@dataclass(slots=True, eq=False)
class SgfNode:
    properties: dict[str, list[str]] = field(default_factory=dict)  # the values are escaped
    children: list["SgfNode"] = field(default_factory=list)

    def add_child(self) -> "SgfNode":
        self.children.append(SgfNode())
        return self.children[-1]

    def get_text(self, identifier: str) -> str:
        """Return the unescaped first value of the property `identifier`, or an empty string."""
        return re.sub(r"\\(?:\r?\n|(.))", r"\1", self.properties.get(identifier, [""])[0])

    def append_comment(self, text: str) -> None:
        """Add `text` as the last paragraph of the node's comment."""
        paragraphs = [*self.properties.get("C", ()), re.sub(r"([\]\\])", r"\\\1", text)]
        self.properties["C"] = ["\n\n".join(filter(None, paragraphs))]

    def iterate_main_line(self) -> Iterator["SgfNode"]:
        node = self
        yield node
        while node.children:
            node = node.children[0]
            yield node


def parse_tree(text: str) -> SgfNode:
    """Return the root of the first game in `text`, or raise `KosumiError`."""
    node = collection = SgfNode()
    branch_nodes = []
    previous_token = ""
    for token, values in iterate_tokens(text):
        if (previous_token == "(" and token != ";") or (previous_token == ")" and values):
            raise KosumiError(f"the file is not valid SGF: {token[:20]} follows {previous_token}")
        previous_token = token
        if token == "(":
            branch_nodes.append(node)
        elif token == ";":
            node = node.add_child()
        elif token == ")":
            node = branch_nodes.pop()
        else:
            node.properties.setdefault(token, []).extend(_VALUE.findall(values))
    return collection.children[0]


def serialize_tree(root: SgfNode) -> bytes:
    """Return the game of `root` in UTF-8, with one node per line."""
    root.properties = {"CA": []} | root.properties | {"CA": ["UTF-8"]}  # readers look for it early
    parts = []
    stack: list[SgfNode | str] = [")\n", root, "("]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            parts.append(item)
            continue
        properties = (f"{name}[{']['.join(values)}]" for name, values in item.properties.items())
        parts.append(f";{''.join(properties)}\n")
        for child in reversed(item.children):
            stack += [")", child, "("] if len(item.children) > 1 else [child]
    return "".join(parts).encode(errors="replace")
