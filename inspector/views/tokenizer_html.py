"""A tokenizer's summary, vocabulary, check and diff as HTML. Every text from a tokenizer is escaped here."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from inspector.core.printable import harmless, shorten, stand_in
from inspector.engines import Engine
from inspector.pipeline.report_json import versions
from inspector.tokenizer.check import Observation, TokenizerCheck
from inspector.tokenizer.diff import TokenizerDiff
from inspector.tokenizer.embedding_rows import suspects
from inspector.tokenizer.summary import Overview, flags_of
from inspector.tokenizer.vocabulary import PAGE_SIZE, Found
from inspector.views import tokenizer_weights as weights
from inspector.views import tokenizer_wording as words
from inspector.views.lanes_html import token_html
from inspector.views.report_html import badge_html, explanation_html, fix_html, footer_html, prose, verdict_html

_MOST_ROWS = 300
_MOST_TEMPLATE_CHARACTERS = 50_000
_TAGS = {"same": "span", "removed": "del", "inserted": "ins"}


def tokenizer_stylesheet() -> str:
    return files(__package__).joinpath("tokenizer.css").read_text(encoding="utf-8")


def as_cards(*bodies: str, engines: Iterable[Engine]) -> str:
    """Outside the page."""
    cards = "".join(f'<section class="ti-card ti-tokenizer-report">{body}</section>' for body in bodies)
    return cards + footer_html((), versions(engines))


def summary_html(summary: Overview) -> str:
    engine = summary.engine
    facts = "".join(f"<dt>{prose(label)}</dt><dd>{prose(fact)}</dd>" for label, fact in summary.facts.items())
    folds = ""
    if engine.added:
        folds += _fold(
            f"Added tokens and their flags ({len(engine.added):,})", _table(words.added_tokens(summary, _MOST_ROWS))
        )
    for name, template in {**engine.templates, "default": summary.template}.items():
        if template is not None:
            title = "Chat template" if name == "default" else f"Chat template {name}"
            folds += _fold(title, _scrolling(escape(harmless(shorten(template, _MOST_TEMPLATE_CHARACTERS)))))
    return f'{_source(summary)}<dl class="ti-facts">{facts}</dl>{folds}'


def check_html(check: TokenizerCheck) -> str:
    skipped = "; ".join(f"{rule} ({reason})" for rule, reason in check.not_checked)
    footer = f'<p class="ti-footer">Not checked: {prose(skipped)}.</p>' if skipped else ""
    return (
        verdict_html(words.check_verdict(check))
        + "".join(map(_observation, check.observations))
        + _embeddings(check.summary)
        + footer
    )


def vocabulary_html(engine: Engine, found: Found) -> str:
    if not found.total:
        return '<p class="ti-quiet">No token matches.</p>'

    def row(token: int) -> list[str]:
        flags = flags_of(engine.added[token]) if token in engine.added else []
        kind = ", ".join(dict.fromkeys([engine.kind(token), *flags]))
        spellings = (engine.text(token), engine.piece(token) or "")
        return [str(token), *(f"<code><bdi>{token_html(text)}</bdi></code>" for text in spellings), kind]

    page, last = found.first // PAGE_SIZE, found.first + len(found.ids)
    steps = (("‹ Earlier", page - 1, page == 0), ("Later ›", page + 1, last == found.total))
    buttons = "".join(
        f'<button type="button" data-vocabulary-page="{to}"{" disabled" * is_end}>{label}</button>'
        for label, to, is_end in steps
        if found.total > PAGE_SIZE
    )
    pager = f'<p class="ti-pager">{buttons}<span>{found.first + 1:,}–{last:,} of {found.total:,}</span></p>'
    return pager + _grid(("Id", "Text", "Spelling", "Kind"), map(row, found.ids))


def diff_html(diff: TokenizerDiff) -> str:
    parts = [
        verdict_html(words.diff_verdict(diff)),
        _source(diff.sides[0], "Before:"),
        _source(diff.sides[1], "After:"),
    ]
    parts += [f"<h3>{table.title}</h3>{_table(table)}" for table in words.diff_tables(diff, _MOST_ROWS)]
    for name, stretches in diff.templates:
        drawn = (f"<{_TAGS[kind]}>{_visible(text)}</{_TAGS[kind]}>" for kind, text in words.condensed(stretches))
        title = "Template" if name == "default" else f"Template {escape(harmless(name))}"
        key = '<span class="ti-quiet"><del>removed</del> <ins>inserted</ins></span>'
        parts.append(f"<h3>{title} {key}</h3>{_scrolling(''.join(drawn))}")
    if diff.probes.changed:
        table = words.probe_table(diff)
        parts.append(f"<h3>{table.title}</h3>{_table(table)}")
    return "".join(parts)


def _source(summary: Overview, label: str = "") -> str:
    notes = "".join(f'<div class="ti-approximate">≈ {prose(note)}</div>' for note in summary.engine.approximations)
    return f'<div class="ti-named">{label} <strong>{escape(harmless(summary.name))}</strong>{notes}</div>'


def _observation(observation: Observation) -> str:
    finding = observation.finding
    return (
        f'<article class="ti-finding"><p class="ti-finding-title">{badge_html(finding.severity, finding.severity)}'
        f'<strong>{finding.rule}</strong><span class="ti-quiet">{prose(words.probe_names(observation))}</span></p>'
        f"<p>{prose(finding.message)}</p>{fix_html(observation.fix, is_live=False, advice=observation.advice)}"
        f"{explanation_html(finding.rule)}</article>"
    )


def _embeddings(summary: Overview) -> str:
    engine, parts = summary.engine, []
    for table in engine.weights.tables if engine.weights else ():
        found = suspects(engine, table, summary.template)
        parts.append(f"<h3>{weights.title(table)}</h3><p>{escape(weights.sentence(table, found))}</p>")
        parts.append(weights.svg_plot(engine, table, found))
        if found:
            listed = weights.untrained_tokens(engine, found, _MOST_ROWS)
            parts.append(_fold(f"{listed.title} ({len(found):,})", _table(listed)))
    return "".join(parts)


def _fold(title: str, body: str) -> str:
    return f"<details><summary>{escape(harmless(title))}</summary>{body}</details>"


def _table(table: words.Listing) -> str:
    rest = f'<p class="ti-quiet">And {table.left_out:,} more. The command line lists them all with --json.</p>'
    return _grid(table.heads, (list(map(prose, row)) for row in table.rows)) + rest * bool(table.left_out)


def _grid(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f'<th scope="col">{title}</th>' for title in heads)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return (
        f'<div class="ti-table" tabindex="0"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def _visible(text: str) -> str:
    letters = shorten(text, _MOST_TEMPLATE_CHARACTERS)
    return "".join(escape(stand_in(letter) or letter) + "\n" * (letter == "\n") for letter in letters)


def _scrolling(code: str) -> str:
    return f'<pre tabindex="0">{code}</pre>'
