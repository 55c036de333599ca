"""Finds the class that `FILE.py:Class` names, by running the file as an import would."""

import sys
import traceback
from contextlib import redirect_stdout
from inspect import isabstract
from pathlib import Path
from types import ModuleType

from noma_aoi.core.errors import InputError, unknown
from noma_aoi.model.definition import Model

MODULE = "noma_aoi_model_file"  # not the file's own name, which may be that of a library, as queue.py is


def names_model_file(text: str) -> bool:
    """Whether a command's system is given as a file, and not by a built-in name."""
    return not text.startswith("-") and (":" in text or text.lower().endswith(".py"))


def file_and_class(reference: str) -> tuple[Path, str]:
    """The last colon divides them, since a Windows path has one too. The class may be left out."""
    file, _, name = (reference, "", "") if reference.lower().endswith(".py") else reference.rpartition(":")
    if not file.lower().endswith(".py"):
        raise InputError(f"Name a model as FILE.py:Class, such as harvester.py:Harvester, not {reference}.")
    return Path(file).expanduser(), name


def model_class(reference: str) -> type[Model]:
    """The class in `FILE.py:Class`, or the only model that `FILE.py` defines."""
    path, name = file_and_class(reference)
    names = vars(_run(path))
    models = {
        key: value
        for key, value in names.items()
        if isinstance(value, type) and issubclass(value, Model) and value is not Model
    }
    if name in names and name not in models:
        raise InputError(f"{name} in {path} is not a class derived from na.Model.")
    if not models:
        raise InputError(f"{path} defines no class derived from na.Model, outside functions and main guards.")
    if not name and len(models) > 1:
        raise InputError(f"Name one of the models in {path}, as {path}:Class: {', '.join(models)}.")
    if name and name not in models:
        raise unknown(f"class in {path}:", name, models)
    found = models[name or next(iter(models))]
    if isabstract(found):
        raise InputError(f"{found.name} must define {' and '.join(sorted(found.__abstractmethods__))}.")
    return found


def _run(path: Path) -> ModuleType:
    """The file can import its neighbours. What it prints goes to stderr, which keeps --json clean."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    file = path.resolve()
    module = sys.modules[MODULE] = ModuleType(MODULE)  # dataclasses look their module up
    module.__file__ = str(file)
    sys.path.insert(0, str(file.parent))
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except SyntaxError as error:
        line = f", line {error.lineno}" if error.lineno else ""
        raise InputError(f"{error.filename or path}{line}: SyntaxError: {error.msg}") from None
    except SystemExit:
        raise InputError(
            f'{path} exits when it is imported. Put its script under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        lines = [
            each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(file)
        ]
        line = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{path}{line}: {type(error).__name__}: {error}") from None
    finally:  # from now on, no neighbour hides a library
        sys.path.remove(str(file.parent))
        sys.path.append(str(file.parent))
    return module
