"""The small file beside `report.html`, from which an open tab learns how the work stands."""

import builtins
import json
import shlex
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from sim.folder import NEWS


@dataclass(frozen=True)
class News:
    """What the top of a page says. With no `text` the work is finished, and it says nothing."""

    text: str = ""
    fraction: float | None = None
    working: bool = False
    """Whether more news will follow within seconds, so that silence is a bad sign."""
    advice: str = ""
    """How to go on after a stop. It leads up to the `command`, if there is one."""
    command: str = ""
    page: float = 0.0
    """When `report.html` was last written, so that a tab with an older one takes it in."""
    time: float = field(default_factory=time.time)

    def write(self, folder: Path) -> None:
        """Write it as a script, the one kind of file that a page without a server may read."""
        draft = folder / f".{NEWS}.{threading.get_native_id()}"
        # Not `replacing`: news are not worth a wait for the disk, or the end of the work.
        with suppress(OSError):
            with draft.open("x") as file:
                file.write(f"koinesimNews({json.dumps(asdict(self))});\n")
            draft.replace(folder / NEWS)
        with suppress(OSError):
            draft.unlink()


def time_left(seconds: float, gained: float, fraction: float) -> str:
    """The time left in words, if `gained` of the work took `seconds` and `fraction` is done."""
    if gained <= 0 or seconds < 1:
        return "The time left is not known yet."
    left = max(1 - fraction, 0) * seconds / gained
    units = (("days", 86_400), ("hours", 3600), ("minutes", 60))
    unit, length = next((unit for unit in units if left >= 2 * unit[1]), ("seconds", 1))
    return f"About {max(left / length, 2):,.0f} {unit} left, if all planned games are played."


def resuming(folder: Path, script: Path | None, own_code: bool) -> tuple[str, str]:
    """The advice and the command that go on with a run. Only the user's own code needs a script."""
    folder = folder.resolve()
    main = _main_script()
    # `koinesim resume` takes `scenario` from a script, and must not start its work again.
    has_scenario = main and hasattr(sys.modules["__main__"], "scenario")
    if not script and main and has_scenario and b"__main__" in main.read_bytes():
        script = main
    if own_code and not script:
        return "To go on, pass the same scenario in Python:", f"resume({str(folder)!r}, scenario)"
    command = shlex.join([_koinesim(), "resume", str(folder), *[str(script)] * own_code])
    return "To go on, run:", _from_here(command) if own_code else command


def sweeping_again() -> tuple[str, str]:
    """The advice and the command that go on with a sweep: the one that started this process."""
    if not (script := _main_script()):
        return "To go on, call sweep() again with the same arguments.", ""
    is_ours = script.name == "koinesim"
    words = [_koinesim(), *sys.argv[1:]] if is_ours else [sys.executable, *sys.orig_argv[1:]]
    return "To go on, run:", _from_here(shlex.join(words))


def _main_script() -> Path | None:
    """The file that this process was started from. A notebook or a prompt has none."""
    script = Path(getattr(sys.modules["__main__"], "__file__", ""))
    return script.resolve() if script.is_file() and not hasattr(builtins, "__IPYTHON__") else None


def _koinesim() -> str:
    """The command with its path, since another terminal may not have this environment active."""
    installed = Path(sys.executable).with_name("koinesim")
    return str(installed) if installed.exists() else "koinesim"


def _from_here(command: str) -> str:
    return f"cd {shlex.quote(str(Path.cwd()))} && {command}"
