"""Healthy chats raise nothing under real templates, but for what each template really does wrong."""

import pytest

import inspector
from tests.real_templates import HEALTHY, TEMPLATES, as_transformers, lane_for

# These judge the built-in tokenizer's stop ids and start token, which are not the template's model's.
OF_ANOTHER_MODEL = {"stop-token-mismatch", "missing-bos"}
# Read off their renderings: the last reply is followed by no marker at all.
NO_LAST_CLOSER = {
    *("amberchat", "chatqa", "falcon-instruct", "solar-instruct", "llama-cpp-rwkv-world", "tencent-Hy3"),
    *("Apertus-8B-Instruct", "Apriel-1.6-15b-Thinker-fixed", "GLM-4.6", "GLM-4.7-Flash", "glm4moe"),
}


def defensible(path, row):
    """The faults that transformers' own renderings show."""
    template, messages = path.read_text(encoding="utf-8"), row["messages"]

    def render(stop, flag=False):
        return as_transformers(template, {**row, "messages": messages[:stop]}, flag)

    if (text := render(None)) is None:
        return {"template-error"}
    rules = {"missing-eos"} if path.stem in NO_LAST_CLOSER else set()
    for turn in (turn for turn, message in enumerate(messages) if message["role"] == "assistant"):
        prompt, through = render(turn, True), render(turn + 1)
        if prompt is not None and through is not None and not through.startswith(prompt):
            rules.add("generation-prompt-mismatch")
        if through is not None and not text.startswith(through):
            rules.add("history-rewritten")
    if text.rfind("<think>") > text.rfind("</think>"):
        rules.add("reasoning-malformed")
    wanted = [message["content"] for message in messages] + ["Today's weather", "city"] * ("tools" in row)
    if any(part not in text for part in wanted) or ("tools" in row and text.count("Lima") < 2):
        rules.add("content-dropped")
    return rules


@pytest.mark.parametrize("path", TEMPLATES)
def test_healthy_chats_raise_only_what_the_real_renderings_show(shared, path):
    lane = lane_for(path)
    for name, row in HEALTHY.items():
        raised = {finding.rule for finding in inspector.inspect(row, lane).lanes[0].faults}
        assert raised - OF_ANOTHER_MODEL <= defensible(path, row), name
