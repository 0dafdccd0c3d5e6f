"""Opening what ``save`` wrote."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

from noisydyn.core.errors import InputError
from noisydyn.core.files import PathLike
from noisydyn.core.stored import FORMAT, decode

# Importing these makes their stored classes known.
_MODULES = ("linear", "langevin", "maps", "ode", "sde", "workflows.survey")


def load(path: PathLike) -> Any:
    """Read a saved fit, model or analysis. The file is data: nothing in it is run."""
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
        if document["format"] > FORMAT:
            raise InputError(
                f"{path} was saved by noisydyn {document['noisydyn']}. Upgrade to open it."
            )
        for module in _MODULES:
            import_module(f"noisydyn.{module}")
        return decode(document["content"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Can't open {path}: {error.strerror}. Check the path.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a saved fit, or is damaged. Give a file that save() or --save wrote."
        ) from error
