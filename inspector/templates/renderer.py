"""One template, rendered with a memory: recipes and rules ask for the same renderings."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

from inspector.core.access import Access
from inspector.core.example import Chat
from inspector.core.rendering import RenderError, RenderJob, whole
from inspector.templates import worker

_KEPT_AT_ONCE = 16


class Rendering(NamedTuple):
    text: str
    generation_spans: tuple[tuple[int, int], ...] = ()


class Renderer:
    def __init__(
        self, source: str, special: Mapping[str, str], arguments: Mapping[str, Any], access: Access, clock: float = 0
    ) -> None:
        """Renderers that are compared share a `clock`, so that a printed date cannot differ."""
        self.source = source
        self._special, self._arguments, self._access = special, arguments, access
        self._clock = clock or time.time()
        self._results: dict[RenderJob, Rendering | RenderError] = {}
        self._runaway: RenderError | None = None

    @property
    def checksum(self) -> int:
        """Of all that decides a chat's text, but the clock."""
        return hash((self.source, *self._special.items(), repr(self._arguments)))

    def render(self, job: RenderJob) -> Rendering:
        result = self._result(job)
        if isinstance(result, RenderError):
            raise result
        return result

    def text(self, job: RenderJob) -> str:
        return self.render(job).text

    def attempt(self, job: RenderJob) -> str | None:
        """For a probe or a part of the row, which a sound template may refuse."""
        result = self._result(job)
        return None if isinstance(result, RenderError) else result.text

    def texts(self, jobs: Sequence[RenderJob]) -> Iterator[str]:
        """Keeps none of many, since a long chat's prefixes together grow with the square of its length."""
        for at in range(0, len(jobs), _KEPT_AT_ONCE):
            renderer = self if len(jobs) <= _KEPT_AT_ONCE else self._without_results()
            renderer.prepare(jobs[at : at + _KEPT_AT_ONCE])
            yield from map(renderer.text, jobs[at : at + _KEPT_AT_ONCE])

    def _without_results(self) -> "Renderer":
        other = copy(self)
        other._results = {}
        return other

    def undefined_names(self, chat: Chat) -> list[str]:
        """The variables that the template reads, and that nothing sets."""
        (answer,) = worker.ask({"template": self.source}, self._access)
        given = {*self._request([whole(chat)])["conversations"][0][0], "add_generation_prompt"}
        return [name for name in answer["names"] if name not in given]

    def prepare(self, jobs: Iterable[RenderJob]) -> None:
        """Renders the jobs in one call to the worker."""
        wanted = [job for job in dict.fromkeys(jobs) if job not in self._results]
        if not wanted:
            return
        # A template that ran away once would cost the whole time limit at each further call.
        if not self._runaway:
            try:
                answers = worker.ask(self._request(wanted), self._access)
                self._results.update(zip(wanted, map(_read_answer, answers), strict=True))
                return
            except RenderError as error:
                self._runaway = error
        self._results.update(dict.fromkeys(wanted, self._runaway))

    def _result(self, job: RenderJob) -> Rendering | RenderError:
        if job not in self._results:
            self.prepare([job])
        return self._results[job]

    def _request(self, jobs: list[RenderJob]) -> dict[str, Any]:
        places = {chat: index for index, chat in enumerate(dict.fromkeys(job.chat for job in jobs))}
        conversations = [
            {
                **self._special,
                "tools": chat.tools,
                "documents": None,
                **self._arguments,
                **chat.template_args,
                "messages": [dict(message.fields) for message in chat.messages],
            }
            for chat in places
        ]
        return {
            "template": self.source,
            "conversations": [*zip(conversations, (chat.keeps_nulls for chat in places), strict=True)],
            "jobs": [(places[job.chat], job.stop, job.add_generation_prompt) for job in jobs],
            "clock": self._clock,
        }


def _read_answer(answer: dict[str, Any]) -> Rendering | RenderError:
    if "error" in answer:
        return RenderError(answer["error"], answer["kind"])
    return Rendering(answer["text"], tuple(map(tuple, answer["generation_spans"])))
