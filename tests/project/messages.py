"""Prints the widget's messages as TypeScript types, from the functions that answer them.

`make lint` holds each `app.request` and `host.command` of the scripts to these.
"""

import inspect

from explorer.model.commands import COMMANDS
from explorer.views import REQUESTS

TYPES = {"int": "number", "float": "number", "bool": "boolean", "str": "string", "None": "null"}
APP = """
type Asking<Table> = <Name extends keyof Table>(
  name: Name, params?: Table[Name], options?: { fresh?: boolean }
) => Promise<any>;
interface App {
  request: Asking<Requests>;
  host: { command: Asking<Commands>; [other: string]: any };
  [other: string]: any;
}"""


def field(parameter):
    type_ = " | ".join(TYPES.get(each, "unknown") for each in parameter.annotation.split(" | "))
    return f"{parameter.name}{'?' * (parameter.default is not parameter.empty)}: {type_}"


def interface(name, functions):
    yield f"interface {name} {{"
    for key, function in functions.items():
        _, *parameters = inspect.signature(function).parameters.values()
        yield f'  "{key}": {{ {"; ".join(map(field, parameters))} }};'
    yield "}"


if __name__ == "__main__":
    print(*interface("Requests", REQUESTS), *interface("Commands", COMMANDS), APP, sep="\n")
