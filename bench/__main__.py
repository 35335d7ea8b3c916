"""Runs one benchmark, or some of its parts, and prints Markdown tables."""

import argparse
import json
import os
import pkgutil
import platform
import warnings
from importlib import import_module
from pathlib import Path

import flatrank as fr

from . import report, runs, sizes


def parse(benchmarks):
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    names = parser.add_subparsers(dest="name", metavar="NAME", required=True)
    for name, module in benchmarks.items():
        summary = module.__doc__.splitlines()[0].replace("%", "%%")  # argparse formats it
        own = names.add_parser(name, help=summary, description=module.__doc__)
        own.add_argument("parts", nargs="*", help=f"of {', '.join(module.PARTS)}; by default all")
        own.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
        own.add_argument("--json", type=Path, help="a file for the results")
        if hasattr(module, "add_options"):
            module.add_options(own)
    options = parser.parse_args()
    parts = benchmarks[options.name].PARTS
    if unknown := set(options.parts) - set(parts):
        parser.error(f"{options.name} has the parts {', '.join(parts)}, not {', '.join(unknown)}")
    return options, {name: parts[name] for name in options.parts or parts}


def main():
    names = [found.name for found in pkgutil.iter_modules(runs.__path__)]
    options, parts = parse({name: import_module(f"bench.runs.{name}") for name in names})
    os.environ[sizes.QUICK] = "1" if options.quick else ""
    warnings.simplefilter("ignore")
    fr.show_config()
    results = {}
    for name, run in parts.items():
        print(f"\n## {options.name} {name}")
        run(options)
        results[name] = report.take_tables()
    if options.json:
        about = {
            "flatrank": fr.__version__,
            "platform": platform.platform(),
            "quick": options.quick,
        }
        options.json.write_text(json.dumps(about | {"parts": results}, indent=1))


if __name__ == "__main__":
    main()
