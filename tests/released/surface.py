"""List a release's public names, one string each, so that two releases compare as sets."""

import re


def flags(parser):
    [commands] = [action for action in parser._actions if action.dest == "command"]
    return {
        f"{command} {flag}{choice}"
        for command, own in commands.choices.items()
        for action in own._actions
        for flag in action.option_strings or [action.dest]
        for choice in ["", *(f"={value}" for value in action.choices or ())]
    }


def fields(model):
    return set(_properties("", model.model_json_schema()))


def http(openapi):
    found = set()
    for path, methods in openapi["paths"].items():
        for method, operation in methods.items():
            found.add(route := f"{method.upper()} {path}")
            for body in operation.get("requestBody", {}).get("content", {}).values():
                found.update(_properties(f"{route} ", body["schema"]))
    for name, schema in openapi["components"]["schemas"].items():
        found.update(_properties(f"{name}.", schema))
    return found


def metrics(page):
    named = re.findall(r"(?m)^# TYPE (asr_\w+ \w+)", page)
    labelled = re.findall(r"(?m)^(asr_\w+)\{(.*)\}", page)
    return {name for name in named if "_created" not in name} | {
        f"{name} {label}" for name, labels in labelled for label in re.findall(r'(\w+)="', labels)
    }


def _properties(prefix, schema):
    for name, field in schema.get("properties", {}).items():
        yield prefix + name
        yield from (
            f"{prefix}{name}={value}" for value in field.get("items", field).get("enum", ())
        )
