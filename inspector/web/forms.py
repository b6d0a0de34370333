"""Describes settings to the page, which builds its forms from these."""

from typing import Any

from inspector.core.case import Settings


def fields_of(settings: type[Settings]) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "hint": schema.get("description", "").replace("`", ""),
            "default": schema.get("default"),
            **_control(schema),
        }
        for name, schema in settings.model_json_schema()["properties"].items()
    ]


def _control(schema: dict[str, Any]) -> dict[str, Any]:
    forms = [form for form in schema.get("anyOf", [schema]) if form.get("type") != "null"]
    form = forms[0] if len(forms) == 1 else {}
    if choices := form.get("enum") or [True, False] * (form.get("type") == "boolean"):
        return {"control": "choice", "choices": choices}
    return {"control": "text" if form.get("type") == "string" else "json"}
