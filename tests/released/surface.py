"""What a user can see of ckgen, as data. It uses only the public interface, so it runs on any release too:

git archive 58bc8a2 | tar -x -C OLD
PYTHONPATH=OLD python tests/released/surface.py > tests/released/surface-0.1.0.json
"""

import contextlib
import inspect
import json
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import typer

from ckgen.cli import app

OWN_SPECS = Path(__file__).resolve().with_name("own-specs.yaml")
FILES = {
    "one.yaml": "{op: gemm, dtype: f32, layout: RCR, tile: 32x32x16, target: gfx942}",
    "trsm.yaml": "{op: trsm, dtype: f32, pipeline: vector, target: gfx942}",
    "gemm.csv": "m,n,k,dtype\n8,8,8,f32\n",
    "mixed.csv": "op,m,n,k,dtype,bias\ngemm,8,8,8,f32,true\ntrsm,8,8,,f32,\n",
}
COMMANDS = {
    "list": "one.yaml trsm.yaml",
    "generate": "one.yaml",
    "build": "one.yaml",
    "verify": "one.yaml --device emu:gfx942",
    "inspect": "one.yaml trsm.yaml",
    "workload": "mixed.csv",
    "profile gemm": "-m 8 -n 8 -k 8 --dtype f32 --layout RCR --spec one.yaml --device emu:gfx942",
    "profile trsm": "-m 8 -n 1 --dtype f32 --spec trsm.yaml --device emu:gfx942",
    "tune": "gemm.csv --device emu:gfx942 --budget 0 --db tuned.json",
    "export": "one.yaml --target gfx942 --dtype f32 --out exported",
    "doctor": "",
    "cache": "",
}
# Their keys depend on the compiler's output, or on the winner's pipeline.
_OPEN_MAPS = ".mix", ".global_loads", ".shared_reads", ".shared_writes", ".spec"


def _parameters(function):
    """As they are written, with `*` before those that need their names."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(bare))


def names_in(module_name):
    module, found = import_module(module_name), {}
    for name in module.__all__:
        value = getattr(module, name)
        if not inspect.isclass(value):
            found[name] = _parameters(value)
        elif issubclass(value, Exception):
            bases = (each.__name__ for each in value.__mro__[1:])
            found |= {f"{name} extends {base}": None for base in bases}
        else:
            found[name] = _parameters(value)
            own = {key for each in value.__mro__ if each.__module__.startswith("ckgen") for key in vars(each)}
            for key in sorted(key for key in own if key[0] != "_"):
                found[f"{name}.{key}"] = _parameters(member) if callable(member := getattr(value, key)) else None
    return found


def torch_ops():
    import_module("ckgen.torch")
    ops = import_module("torch").ops.ckgen
    return {name: str(getattr(ops, name).default._schema) for name in ("gemm", "trsm")}


def flags(command=None, path="ckgen"):
    """Each spelling of each option, and each positional argument by its place."""
    command, found = command or typer.main.get_command(app), {}
    for place, each in enumerate(sorted(command.params, key=lambda each: each.param_type_name)):
        is_flag = getattr(each, "is_flag", False)
        traits = ["flag"] * is_flag + ["repeats"] * (each.multiple or each.nargs < 0) + ["required"] * each.required
        spellings = [*each.opts, *each.secondary_opts] if each.param_type_name == "option" else [f"argument {place}"]
        found |= {f"{path} {word}": " ".join([*traits, f"default={each.default}"]) for word in spellings}
    for name, each in getattr(command, "commands", {}).items():
        found |= flags(each, f"{path} {name}")
    return found


def fields_of(value, path=""):
    """Each leaf, as `.path:type`. Null and an empty list have no type."""
    if isinstance(value, list):
        return {field for each in value for field in fields_of(each, f"{path}[]")} or {f"{path}:"}
    if isinstance(value, dict) and not path.endswith(_OPEN_MAPS):
        return {field for key, each in value.items() for field in fields_of(each, f"{path}.{key}")}
    return {f"{path}:{'' if value is None else 'number' if type(value) in (int, float) else type(value).__name__}"}


def lost_fields(released, value):
    today = fields_of(value)
    # A recorded field with no type is kept by one of any type, and by any that lies inside it.
    paths = {field[:end] + ":" for field in today for end, sign in enumerate(field) if sign in ":.["}
    return sorted(set(released.split()) - today - paths)


def write_files():
    for name, text in FILES.items():
        Path(name).write_text(text)


def words_of(command):
    return [*command.split(), *COMMANDS[command].split(), "--json"]


def _printed(*words):
    return json.loads(subprocess.check_output([sys.executable, "-m", "ckgen", *words]))


def _surface():
    write_files()
    return {
        "ckgen": names_in("ckgen"),
        "ckgen.torch": names_in("ckgen.torch"),
        "torch.ops": torch_ops(),
        "flags": flags(),
        "json": {command: " ".join(sorted(fields_of(_printed(*words_of(command))))) for command in COMMANDS},
        "manifest": json.loads(Path("build/manifest.json").read_text()),
        "own specs": {row["name"]: json.dumps(row["spec"]) for row in _printed("list", OWN_SPECS, "--json")},
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print(json.dumps(_surface(), indent=1))
