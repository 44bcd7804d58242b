"""The list of commands, by job. A command's module is imported only when it is called, so that help is quick."""

import inspect
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

# For each command: its module in cli/, an example that begins with its name, and what it is for.
JOBS = {
    "Score images, and look at the scores": [
        ("images", "demo", "score a few generated images"),
        ("images", "score photos/ -o s.parquet", "give each image its scores"),
        ("pictures", "report s.parquet", "describe them in a web page"),
        ("pictures", "explain cat.jpg", "draw what the metrics see"),
    ],
    "Clean a corpus": [
        ("curation", "summary s.parquet --by label", "describe each group"),
        ("sets", "duplicates s.parquet", "find exact and near copies"),
        ("curation", 'select s.parquet --where "blur < 0.5"', "choose rows, or copy their images"),
        ("images", "pack photos/ -o shards/", "copy images into even shards"),
    ],
    "Test a difference": [
        ("statistics", "compare a.parquet b.parquet", "test one set against another"),
        ("nulls", "null photos/ --kind phase", "test images against chance"),
    ],
    "Prepare stimuli": [
        ("matching", "match s.parquet --by kind --on contrast", "choose sets that are alike"),
        ("equalizing", "equalize photos/ -o stimuli/", "give images the same histogram"),
        ("responses", "gabors -o gabors/", "make Gabor patches"),
    ],
    "Use generators and networks": [
        ("images", "generate random:8 -o samples/", "save a generator's images"),
        ("sets", "distance a.parquet b.parquet", "judge samples against real images"),
        ("networks", "similar a.parquet --to b.parquet", "find how alike two sets look"),
        ("networks", "ensemble score units.json photos/", "choose units, or score with them"),
        ("evolution", "evolve unit:12 -o grown/", "grow a unit's favourite image"),
        ("evolution", "success trials.csv", "test whether an evolution worked"),
    ],
    "Analyse responses and gaze": [
        ("responses", "receptive-field trials.csv", "fit each site's receptive field"),
        ("responses", "selectivity trials.csv", "test if sites tell images apart"),
        ("responses", "relate s.parquet trials.csv", "explain responses by scores"),
        ("viewing", "gaze eye.csv trials.csv --y up -o seen/", "cut out the patches that were viewed"),
        ("viewing", "labels labels.parquet chosen/", "find the labels that mark a set"),
    ],
    "Set up": [
        ("images", "info", "list devices, metrics and options"),
        ("networks", "fetch alexnet", "download weights ahead"),
        ("throughput", "bench photos/", "time this machine"),
    ],
}
_MODULES = {example.split()[0]: module for rows in JOBS.values() for module, example, _ in rows}


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer would keep only the last of a repeated flag, so that the first of two conditions did nothing."""
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for flag in given:
            if given.count(flag) > 1 and not (flag.multiple or getattr(flag, "is_flag", False)):
                cure = "join the conditions with AND" if flag.name == "where" else "give it once"
                ctx.fail(f"{flag.opts[-1]} takes one value here: {cure}")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Without the Python types that Typer puts after the arguments' names."""
        for title, kind in ("Arguments", "argument"), ("Options", "option"):
            records = (each.get_help_record(ctx) for each in self.get_params(ctx) if each.param_type_name == kind)
            if rows := [(name.partition(" <")[0], text) for name, text in filter(None, records)]:
                with formatter.section(title):
                    formatter.write_dl(rows)


class Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        name = cmd_name.replace("_", "-")  # a function's name serves too
        if name not in _MODULES:
            hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, _MODULES, 1))
            ctx.fail(f"No such command {cmd_name!r}.{hint}")
        found = getattr(import_module(f"pixmetrics.cli.{_MODULES[name]}"), name.replace("-", "_"))
        is_group = isinstance(found, typer.Typer)
        app = found if is_group else typer.Typer(add_completion=False, rich_markup_mode=None)
        if not is_group:
            app.command(name)(found)
        for each in app.registered_commands:  # \b keeps an example on one line, where it can be copied
            each.cls = Command
            each.help = (inspect.getdoc(each.callback) or "").replace("\n\nExample:", "\n\n\b\nExample:")
        return typer.main.get_group(app) if is_group else typer.main.get_command(app)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        width = max(len(example) for rows in JOBS.values() for _, example, _ in rows)
        lines = ["Usage: pixmetrics COMMAND ..., as in these examples", ""]
        for job, rows in JOBS.items():
            lines += [job, *(f"  {example:{width}}  {purpose}" for _, example, purpose in rows)]
        lines += ["", "For more, run pixmetrics COMMAND --help, or pixmetrics --version."]
        formatter.write("\n".join(lines))
