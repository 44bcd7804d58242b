"""Write columns.md from the metrics' records, and api.md from the docstrings.

python docs/make.py                    writes both pages
python docs/make.py --check [NAME...]  lists what the docstrings lack, and runs their examples
"""

import contextlib
import doctest
import inspect
import re
import sys
import tempfile
import textwrap
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

import pixmetrics as pm
from pixmetrics.metrics.builtin import SETS
from pixmetrics.metrics.meanings import DESCRIBED, OF_ANALYSES, facts

DOCS = Path(__file__).parent
JOBS = {  # a public name goes under the first of these that has its module, or else its room
    "Score images": "api.scoring api.arrays api.saving timing",
    "Draw results": "pictures",
    "Clean a corpus": "curation.select curation.summary curation",
    "Compare sets, and test against a null": "statistics surrogates",
    "Prepare stimuli": "stimuli",
    "Use networks and generators": "api.embedding curation.distance embeddings nets evolution",
    "Analyse responses and gaze": "responses viewing",
    "Write a metric": "metrics",
    "Counts and errors": "core",
}
SHARED = {  # the keywords that a docstring may leave out, by the function that explains them
    "score": "table mask frame tiles options size seed value_range column keep root device workers progress on_finish",
    "score_corpus": "client dashboard part redo timeout",
    "select": "where",
}
EXPLAINED_BY = {keyword: name for name, keywords in SHARED.items() for keyword in keywords.split()}

COLUMNS_OPENING = """\
# Columns

This page lists every score that pixmetrics can give. Ask for a column by its metric, as in `-m tamura`. On the command
line, `pixmetrics info contrast` prints one column's entry. [Metrics](metrics.md) has the formulas and the full
references, and [Usage](usage.md#results) has the columns that identify an image.

- The **range** is what is possible with the default options. The meaning often says what is usual.
- The **source** is the publication that defines the column. The others are common statistics, or are our own.
- The **cost** is a metric's time on one core as a multiple of `luminance`'s, for photographs of 256×256 in memory.
  `pytest bench/test_costs.py` checks it to within a factor of three. Metrics share work, so several together cost
  less than their sum. [Performance](performance.md) has exact times.
- **With a [mask](regions.md)**, a column is measured inside the region, or with the region set on a plain ground, or
  else it is null.
"""
API_OPENING = """\
# Python API

Every example on this page runs as it stands, after these two lines:

```python
import numpy as np
import pixmetrics as pm
```

The *result* that many functions take is what scoring gave: a table, or the path of a file or a folder. Tables are
returned as `pyarrow.Table`, whose `to_pandas()` gives a data frame. [Usage](usage.md) covers what all functions share.
"""


def table(rows: Iterable[dict[str, str]]) -> str:
    heading, *_ = rows = list(rows)
    lines = [heading, ["---"] * len(heading), *(row.values() for row in rows)]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def columns_page() -> Iterator[str]:
    defined, rows, tolerances = (DOCS / "metrics.md").read_text("utf-8"), [], {}
    for metric in DESCRIBED:
        is_defined = re.search(rf"^#+ {metric.name}$", defined, re.MULTILINE)
        name = f"[{metric.name}](metrics.md#{metric.name})" if is_defined else metric.name
        for column in metric.columns:
            row = {heading: words.replace("*", r"\*") for heading, words in facts(metric, column).items()}
            if (tolerance := row.pop("Tolerance")) or (metric.cost and not metric.uses_network):
                tolerances.setdefault((column.relative, column.tolerance, tolerance or "0"), []).append(column.name)
            del row["Null if"]
            rows.append({"Column": f"`{column.name}`", "Metric": name, **row})
    yield from (COLUMNS_OPENING, table(rows))
    yield "A mask brings the columns of `region`, and a generator brings `generator_clipped`, without being asked.\n"
    yield "## Sets\n\nOne name asks for all the metrics of a set. A metric that is in no set must be named.\n"
    yield table({"Set": f"`{name}`", "Metrics": code(each.name for each in SETS[name])} for name in SETS)
    yield "## Columns that analyses add\n"
    yield table({"Column": f"`{name}`", "Meaning": meaning} for name, meaning in OF_ANALYSES.items())
    yield "## Tolerances\n\nDevices may differ by this much. [Metrics](metrics.md#tolerances) has the details.\n"
    yield table({"Tolerance": key[-1], "Columns": code(names)} for key, names in sorted(tolerances.items()))


def sections(name: str) -> dict[str, str]:
    """A docstring's parts by their headings. Its opening has the heading "". ``name`` may be ``Class.method``."""
    parts = ["", *re.split(r"^([A-Z][a-z]+):\n", inspect.getdoc(attrgetter(name)(pm)) or "", flags=re.MULTILINE)]
    return {heading: textwrap.dedent(text).strip() for heading, text in zip(parts[::2], parts[1::2], strict=True)}


def arguments(name: str) -> dict[tuple[str, ...], str]:
    text = sections(name).get("Args") or sections(name).get("Attributes", "")
    entries = (" ".join(entry.split()).partition(": ") for entry in re.split(r"\n(?=\S)", text) if entry)
    return {tuple(names.replace("*", "").split(", ")): words for names, _, words in entries}


def parameters(public: Any) -> list[inspect.Parameter]:
    """Without their annotations, since the words say more. An error that takes only its message has none."""
    with contextlib.suppress(ValueError):
        found = inspect.signature(public).parameters.values()
        return [each.replace(annotation=each.empty) for each in found if each.name not in ("self", "cls")]
    return []


def members(name: str) -> dict[str, Any]:
    """A class's own public methods and properties, if they have docstrings."""
    own = vars(public) if inspect.isclass(public := getattr(pm, name)) else {}
    found = {member: getattr(public, member) for member in own if not member.startswith("_")}
    return {
        m: value
        for m, value in found.items()
        if isinstance(value, property) or inspect.isroutine(value)
        if value.__doc__
    }


def title(name: str) -> str:
    """Anchors have no case, so ``Metric`` must differ from ``metric`` by a word."""
    return f"class {name}" if name[0].isupper() else name


def link(name: str) -> str:
    return f"[`{name}`](#{title(name).lower().replace(' ', '-')})" if name in pm.__all__ else f"`{name}`"


def markdown(text: str) -> str:
    text = re.sub(r":\w+:`~?(?:pixmetrics\.)?([\w.]+)`", lambda found: link(found[1]), text).replace("``", "`")
    text = re.sub(r"\bdocs/([\w/]+\.md)(#[\w-]+)?", r"[\1](\1\2)", text)
    return re.sub(r"(`[^`]*`)|\*", lambda found: found[1] or r"\*", text)


def entry(name: str) -> Iterator[str]:
    parts, taken = sections(name), parameters(getattr(pm, name))
    own = {names: words for names, words in arguments(name).items() if any(EXPLAINED_BY.get(n) != name for n in names)}
    shared = [each.name for each in taken if each.name not in sum(own, ()) and each.name in EXPLAINED_BY]
    yield f"### {title(name)}\n"
    if taken and "Attributes" not in parts:
        call = f"pm.{name}{inspect.Signature(taken)}"
        yield f"```text\n{textwrap.fill(call, 100, subsequent_indent='    ', break_on_hyphens=False)}\n```\n"
    yield markdown(parts[""]) + "\n"
    lines = [f"- {code(names)}: {markdown(words)}\n" for names, words in own.items()]
    if shared:
        lines.append(f"- {code(shared)}: See [Shared keywords](#shared-keywords).\n")
    for member, value in members(name).items():
        call = "" if isinstance(value, property) else inspect.Signature(parameters(value))
        its = sections(f"{name}.{member}")
        words = its[""] + (f" Returns: {its['Returns']}" if "Returns" in its else "")
        lines.append(f"- `.{member}{call}`: {markdown(' '.join(words.split()))}\n")
        lines += [f"  - {code(names)}: {markdown(text)}\n" for names, text in arguments(f"{name}.{member}").items()]
    yield from filter(None, ["".join(lines)])
    for heading, text in parts.items():
        if heading == "Example":
            yield f"```pycon\n{text}\n```\n"
        elif heading not in ("", "Args", "Attributes"):
            yield f"**{heading}:** {markdown(text)}\n"


def jobs() -> dict[str, list[str]]:
    places = [(job, place) for job, some in JOBS.items() for place in some.split()]
    found: dict[tuple[str, str], list[str]] = {pair: [] for pair in places}
    for name in sorted(pm.__all__, key=lambda name: (name[0].isupper(), name)):
        module = inspect.unwrap(getattr(pm, name)).__module__.removeprefix("pixmetrics.")
        holders = [(job, place) for job, place in places if f"{module}.".startswith(f"{place}.")]
        found[max(holders, key=lambda pair: len(pair[1]))].append(name)
    return {job: [name for pair in places if pair[0] == job for name in found[pair]] for job in JOBS}


def api_page() -> Iterator[str]:
    yield API_OPENING
    yield table({"Job": job, "Names": ", ".join(map(link, names))} for job, names in jobs().items())
    yield "## Shared keywords\n\nThese mean the same everywhere, unless a function's own entry says otherwise.\n"
    explained = ((keyword, arguments(name)[keyword,]) for keyword, name in EXPLAINED_BY.items())
    yield table({"Keyword": f"`{keyword}`", "Meaning": markdown(words)} for keyword, words in explained)
    for job, names in jobs().items():
        yield f"## {job}\n"
        for name in names:
            yield from entry(name)


def pages() -> dict[Path, str]:
    notice = "<!-- docs/make.py writes this page. Edit the source code, and run it again. -->\n"
    return {
        DOCS / name: "\n".join([notice, *page()]) for name, page in [("columns.md", columns_page), ("api.md", api_page)]
    }


def lacks(name: str) -> Iterator[str]:
    """What is wrong with a public name's docstring, short of running its example."""
    parts, described, taken = sections(name), sum(arguments(name), ()), parameters(public := getattr(pm, name))
    needed = ["", "Example"] if inspect.isclass(public) else ["", "Returns", "Example"]
    yield from (f"{name} has no {heading or 'summary'}" for heading in needed if not parts.get(heading))
    for each in taken:
        if each.kind == each.VAR_KEYWORD:
            yield f"{name} hides its keywords in {each}"
        elif each.name not in described and each.name not in EXPLAINED_BY:
            yield f"{name} does not describe {each.name}"
    if "Args" in parts:
        yield from (f"{name} does not take {n}" for n in described if n not in [each.name for each in taken])
    if "+SKIP" in parts.get("Example", ""):
        yield f"{name} skips its example"


def example_failures(name: str) -> str:
    """Run it as a user would paste it, in an empty folder."""
    example = doctest.DocTestParser().get_doctest(
        sections(name).get("Example", ""), {"np": np, "pm": pm}, name, None, 0
    )
    report: list[str] = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        _, tried = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    return "".join(report) if tried else f"{name} has no example that runs"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--check"]:
        faults = [fault for name in sys.argv[2:] or pm.__all__ for fault in (*lacks(name), example_failures(name))]
        sys.exit("\n".join(filter(None, faults)) or None)
    for path, text in pages().items():
        path.write_text(text, "utf-8", newline="\n")
