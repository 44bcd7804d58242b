"""Run every command in the guides, and check what they quote. README.md in this folder gives the rules."""

import argparse
import contextlib
import os
import pty
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

HERE = Path(__file__).resolve().parent
NUMBER = re.compile(r"(?<![\w.])(?<![a-z]-)([-+−]?\d+(?:\.\d+)?(?:e[-+]\d+)?)")  # but not the 18 of ResNet-18
WIDTH, MOST_BYTES = 1200, 250_000  # of a picture


def on_terminal(commands, folder):
    """What the commands show to a person. In a pipe they would print CSV."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        ["bash", "-ec", commands], cwd=folder, env=os.environ | {"PATH": path, "COLUMNS": "200", "TERM": "dumb"},
        stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs,
    )  # fmt: skip
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # which is how Linux ends the reading
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    text = shown.decode().replace("\r", "")
    if process.wait():
        sys.exit(f"These commands failed:\n{commands}\n{text}")
    return text


def value(number):
    return float(number.replace("−", "-"))


def last_place(number):
    digits, _, exponent = number.partition("e")
    return 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))


def is_close(quoted, shown):
    """Whole numbers must be equal. Others vary a little with the CPU."""
    room = max(0.02 * abs(value(quoted)), 1.5 * last_place(quoted)) if "." in quoted + shown else 0
    return abs(value(quoted) - value(shown)) <= room


def agrees(quoted, shown):
    """Whether two lines have the same words and close numbers. An ellipsis stands for the rest of a line."""
    words = quoted.removesuffix("…").split()
    others = shown.split()[: len(words)] if quoted.endswith("…") else shown.split()
    ours, theirs = NUMBER.split(" ".join(words)), NUMBER.split(" ".join(others))
    return ours[::2] == theirs[::2] and all(map(is_close, ours[1::2], theirs[1::2]))


def misquoted(quote, shown):
    """The quoted lines that were not shown, in that order."""
    rest = shown.splitlines()
    for line in quote.splitlines():
        if line.strip() not in ("", "…"):
            place = next((k for k, other in enumerate(rest) if agrees(line, other)), None)
            if place is None:
                yield line
            else:
                rest = rest[place + 1 :]


def unsupported(page, known):
    """The numbers in the page's sentences for a paper that are not a rounding of any in the known text."""
    values = [abs(value(number)) for number in NUMBER.findall(known)]
    for number in NUMBER.findall("".join(re.findall(r"^> .*\n", page, re.M))):
        if not any(abs(abs(value(number)) - other) <= 0.501 * last_place(number) for other in values):
            yield number


def faults(guide, folder, draw):
    page, shown = guide.read_text(encoding="utf-8"), ""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", page, re.M | re.S)
    for kind, body in blocks:
        if kind == "sh":
            shown = on_terminal(body, folder)
            print(body, shown, sep="\n", flush=True)
        elif kind == "text":
            yield from (f"this line was not shown: {line}" for line in misquoted(body, shown))
        else:
            yield f"a block must be sh or text, not {kind!r}"
    known = "".join(body for _, body in blocks)
    yield from (f"no command or output has the number {number}" for number in unsupported(page, known))
    for name in re.findall(r"!\[[^]]*\]\((.*?)\)", page):
        if not (folder / name).exists():
            yield f"no command drew {name}"
        elif draw:
            picture = Image.open(folder / name).convert("RGB")
            picture.thumbnail((WIDTH, 4 * WIDTH), Image.Resampling.LANCZOS)
            picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(HERE / name, optimize=True)
        if not (HERE / name).exists() or (HERE / name).stat().st_size > MOST_BYTES:
            yield f"{name} is missing from the manual, or is over {MOST_BYTES:,} bytes"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="which guides, such as corpus; the default is all")
    parser.add_argument("--draw", action="store_true", help="also replace the guides' pictures")
    arguments, found = parser.parse_args(), []
    for name in arguments.names or sorted(path.stem for path in HERE.glob("*.md") if path.stem != "README"):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "examples").symlink_to(HERE.parents[1] / "examples")
            found += [f"{name}.md: {fault}" for fault in faults(HERE / f"{name}.md", Path(folder), arguments.draw)]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
