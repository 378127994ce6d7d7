#!/usr/bin/env python3
"""Shows that the loom models can fail.

Weakens each atomic ordering and fence of the core, one at a time and in a copy of the tree, and
runs the models until one fails. Exits with 1 if a weakening survives them all.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target" / "weaken"
PACKAGE = "kernstream-loom"
ORDERING = "std::sync::atomic::Ordering"

# One step down from each. loom takes a SeqCst access for AcqRel, so only fences have that step.
WEAKER = {
    "SeqCst": ["Relaxed"],
    "AcqRel": ["Acquire", "Release"],
    "Acquire": ["Relaxed"],
    "Release": ["Relaxed"],
}
WEAKER_FENCE = {**WEAKER, "SeqCst": ["AcqRel"]}

# The first three alternatives only skip comments, strings and imports.
SITE = re.compile(
    r'//[^\n]*|"(?:[^"\\]|\\.)*"|\buse [^;]*;'
    r"|(?P<fence>(?:\w+::)*fence\(\s*)?(?:\w+::)*\b(?P<ordering>SeqCst|AcqRel|Acquire|Release)\b"
    r"(?(fence)\s*\))"
)


@dataclass(frozen=True)
class Mutant:
    path: Path
    line: int
    change: str
    source: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.change}"


def mutants_of(path: Path, source: str) -> Iterator[Mutant]:
    for site in SITE.finditer(source):
        ordering, is_fence = site["ordering"], bool(site["fence"])
        for weaker in (WEAKER_FENCE if is_fence else WEAKER).get(ordering, []):
            text = f"{ORDERING}::{weaker}"
            if is_fence:
                text = "()" if weaker == "Relaxed" else f"{site['fence']}{text})"
            line = source.count("\n", 0, site.start()) + 1
            change = f"{'fence ' if is_fence else ''}{ordering} to {weaker}"
            yield Mutant(path, line, change, source[: site.start()] + text + source[site.end() :])


def copy_tree() -> None:
    """Keeps the copy's own target folder, so that a second run builds no dependency again."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(listing, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    for old in COPY.glob("*"):
        if old.is_dir() and old.name != "target":
            shutil.rmtree(old)
    for name in map(os.fsdecode, names.split(b"\0")):
        if (ROOT / name).is_file():
            (COPY / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, COPY / name)


def build() -> Path:
    """Returns the models' executable."""
    command = ["cargo", "test", "-p", PACKAGE, "--no-run", "--message-format=json"]
    command += ["--target-dir", str(COPY / "target")]
    built = subprocess.run(command, cwd=COPY, capture_output=True, text=True)
    messages = [json.loads(line) for line in built.stdout.splitlines()]
    if built.returncode != 0:
        errors = (each["message"]["rendered"] for each in messages if "message" in each)
        sys.exit(f"the models do not build in {COPY}:\n{''.join(errors)}{built.stderr}")
    return next(Path(each["executable"]) for each in messages if each.get("executable"))


def core_files(executable: Path) -> list[Path]:
    """The sources that the compiler read for the library under loom."""
    rules = executable.parent.glob(f"{PACKAGE.replace('-', '_')}-*.d")
    rule = max(rules, key=lambda path: path.stat().st_mtime).read_text()
    paths = ((COPY / name).resolve() for name in re.findall(r"^(\S+\.rs):$", rule, re.MULTILINE))
    return sorted(path.relative_to(COPY) for path in paths if path.is_relative_to(COPY / "src"))


def first_failure(executable: Path) -> str | None:
    """Each model gets a process, since a failing one may abort. The quick ones go first."""
    listed = subprocess.run([executable, "--list"], check=True, capture_output=True, text=True)
    models: list[str] = re.findall(r"^(\S+): test$", listed.stdout, re.MULTILINE)
    for model in sorted(models, key=lambda name: not name.startswith("protocols::")):
        if subprocess.run([executable, "--exact", model], capture_output=True).returncode != 0:
            return model
    return None


def killer_of(mutant: Mutant) -> str | None:
    path = COPY / mutant.path
    original = path.read_text()
    try:
        path.write_text(mutant.source)
        return first_failure(build())
    finally:
        path.write_text(original)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="paths that contain this")
    only: str = parser.parse_args().only

    copy_tree()
    executable = build()
    paths = [path for path in core_files(executable) if only in str(path)]
    mutants = [each for path in paths for each in mutants_of(path, (COPY / path).read_text())]
    if not mutants:
        sys.exit("there is no ordering to weaken" + (f" in a path with {only!r}" if only else ""))
    if failing := first_failure(executable):
        sys.exit(f"{failing} fails with nothing weakened")

    killed = 0
    for mutant in mutants:
        killer = killer_of(mutant)
        killed += killer is not None
        print(f"{mutant}: {f'killed by {killer}' if killer else 'SURVIVED'}", flush=True)
    print(f"{killed} of {len(mutants)} weakenings were killed")
    return 0 if killed == len(mutants) else 1


if __name__ == "__main__":
    sys.exit(main())
