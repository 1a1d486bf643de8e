"""Runs Python cells for Sandboard's guest, on Python 3.8 and later, with no package.

Each line on descriptor 3 is a cell. Its results go to descriptor 4, a line of JSON each, and "done" comes last.
Results are plain facts: the server makes the clients' formats of them.
"""

from __future__ import annotations

import sys

# A user's random.py must not stand in for the standard library's while this loads.
user_path = sys.path.pop(0) if sys.path[0] == "" else None

import ast
import builtins
import contextlib
import json
import linecache
import math
import os
import re
import signal
import threading
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Bundle = dict[str, Any]

MAX_LINE = 30 << 20
MAX_TABLE_CELLS = 1_000_000
DATA, CHART, FIGURE = "e2b/data", "e2b/chart", "sandboard/figure"
REPRS = {
    "html": "text/html",
    "markdown": "text/markdown",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
    "pdf": "application/pdf",
    "latex": "text/latex",
    "json": "application/json",
    "javascript": "application/javascript",
}

requests, answers, send_lock = open(3, "rb"), open(4, "wb"), threading.RLock()
main = types.ModuleType("__main__")
state = types.SimpleNamespace(interruptible=False, sending=False, count=0, loop=None)


def on_interrupt(*_: object) -> None:
    """The guest repeats its signal, so one that comes at a bad time can be let go."""
    if state.interruptible and not state.sending:
        state.interruptible = False
        raise KeyboardInterrupt


def plain(value: Any) -> Any:
    """Returns what JSON can hold of a value."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set)):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return __import__("base64").b64encode(value).decode()
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def send(**message: Any) -> None:
    line = json.dumps(message).encode()
    with send_lock:
        state.sending = True
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        if "ctypes" in sys.modules:  # Whatever is written in C has most likely loaded it.
            with contextlib.suppress(Exception):
                sys.modules["ctypes"].CDLL(None).fflush(None)
        answers.write(line + b"\n")
        answers.flush()
        state.sending = False


def show(bundle: Bundle, is_main: bool = False) -> None:
    formats, size = {}, 0
    for name, value in bundle.items():
        with contextlib.suppress(Exception):  # Such as a list that holds itself.
            value = plain(value)
            length = len(json.dumps(value))
            if size + length < MAX_LINE:
                formats[name], size = value, size + length
    if bundle:
        send(type="result", is_main_result=is_main, bundle=formats)


def basic_formats(value: Any) -> Bundle:
    bundle = {"text/plain": repr(value)}
    if not isinstance(value, type):
        for name, media_type in REPRS.items():
            bundle.update(own_format(value, f"_repr_{name}_", media_type))
        with contextlib.suppress(Exception):
            given = value._repr_mimebundle_(include=None, exclude=None)
            bundle.update(given[0] if isinstance(given, tuple) else given)
    return bundle


def own_format(value: Any, method: str, media_type: str) -> Bundle:
    with contextlib.suppress(Exception):
        given = getattr(type(value), method)(value)
        if given is not None:
            return {media_type: given[0] if isinstance(given, tuple) else given}
    return {}


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def all_formats(value: Any, basic: Callable[[Any], Bundle] = basic_formats) -> Bundle:
    bundle = basic(value)
    if is_a(value, "matplotlib.figure", "Figure"):
        image = __import__("io").BytesIO()
        value.savefig(image, format="png", bbox_inches="tight")
        bundle.update({"image/png": image.getvalue(), FIGURE: {}})
        with contextlib.suppress(Exception):
            bundle[FIGURE] = {"title": getattr(value._suptitle, "_text", ""), "axes": [axes_facts(a) for a in value.axes]}
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(value)
    elif is_a(value, "pandas", "DataFrame") and value.size <= MAX_TABLE_CELLS:
        bundle[DATA] = {name: column.tolist() for name, column in value.items()}
    elif isinstance(value, (list, dict)):
        bundle.setdefault("application/json", value)
    return {**bundle, **own_format(value, "_repr_e2b_data_", DATA), **own_format(value, "_repr_e2b_chart_", CHART)}


def axes_facts(axes: Any) -> Bundle:
    def axis_facts(axis: Any) -> Bundle:
        converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
        return {
            "label": axis.get_label_text(),
            "scale": axis.get_scale(),
            "converter": type(converter).__name__,
            "ticks": axis.get_ticklocs(),
            "tick_labels": [label.get_text() for label in axis.get_ticklabels()],
        }

    groups = {id(bar): (n, group) for n, group in enumerate(axes.containers) for bar in group}
    artists = []
    for artist in [*axes.lines, *axes.collections, *axes.patches, *axes.images]:
        facts = {"kind": type(artist).__name__, "label": artist.get_label()}
        if facts["kind"] == "Line2D":
            facts.update(points=artist.get_xydata(), unjoined=artist.get_linestyle() == "None")
        elif facts["kind"] == "PathCollection":
            facts.update(points=artist.get_offsets())
        elif facts["kind"] == "PathPatch":
            facts.update(points=artist.get_path().get_extents().get_points())
        elif facts["kind"] == "Wedge":
            facts.update(angle=abs(artist.theta2 - artist.theta1), radius=artist.r)
        elif facts["kind"] == "Rectangle" and id(artist) in groups:
            n, group = groups[id(artist)]
            facts.update(points=[artist.get_xy(), (artist.get_width(), artist.get_height())], group=n)
            facts.update(label=group.get_label(), sideways=getattr(group, "orientation", "") == "horizontal")
        artists.append(facts)
    return {"title": axes.get_title(), "x": axis_facts(axes.xaxis), "y": axis_facts(axes.yaxis), "artists": artists}


def display(*values: object, **_: object) -> None:
    for value in values:
        show(all_formats(value))


def show_figures(*_: object, **__: object) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    for number in pyplot.get_fignums() if pyplot else []:
        figure = sys.modules["matplotlib.pyplot"].figure(number)
        try:
            display(figure)
        finally:
            sys.modules["matplotlib.pyplot"].close(figure)


def adapt_pillow(module: Any) -> None:
    save = module.Image.save

    def save_and_show(image: Any, fp: Any, *args: Any, **kwargs: Any) -> None:
        save(image, fp, *args, **kwargs)
        if isinstance(fp, str) and sys._getframe(1).f_globals is vars(main):
            display(image)

    module.Image.save, module.Image.show = save_and_show, lambda image, *_, **__: display(image)


class Adapter:
    """Makes libraries show their pictures here, as soon as a cell imports them."""

    waiting: dict[str, Callable[[Any], None]] = {
        "matplotlib.pyplot": lambda module: setattr(module, "show", show_figures),
        "matplotlib.figure": lambda module: setattr(module.Figure, "show", lambda figure, *_, **__: display(figure)),
        "PIL.Image": adapt_pillow,
    }

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self.waiting:
            return None
        spec = __import__("importlib.machinery").machinery.PathFinder.find_spec(name, path)
        if spec is not None:
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (load(module), self.waiting[name](module))
        return spec


def run_shell(line: str) -> None:
    sys.stdout.flush()
    vars(main)["_exit_code"] = __import__("subprocess").call(line, shell=True)


def without_magic(line: re.Match[str]) -> str:
    indent, command = line[1], line[2] or line[3] and f"{sys.executable} -m {line[3]}"
    return f"{indent}__shell__({command!r})" if command else f"{indent}pass"


def run_plain(code: str) -> None:
    name = f"<cell {state.count}>"
    linecache.cache[name] = (len(code), None, code.splitlines(True), name)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT

    def parse(text: str) -> Any:
        return compile(text, name, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)

    tree = None
    with contextlib.suppress(SyntaxError):
        tree = parse(code)
    tree = tree or parse(re.sub(r"(?m)^([ \t]*)(?:!(.+)|%(pip .+)|%matplotlib\b.*)$", without_magic, code))
    if tree.body and isinstance(tree.body[-1], ast.Expr) and not code.rstrip().endswith(";"):
        keep = ast.Assign([ast.Name("__result__", ast.Store())], tree.body[-1].value)
        tree.body[-1] = ast.fix_missing_locations(ast.copy_location(keep, tree.body[-1]))
    waiting = eval(compile(tree, name, "exec", flags, dont_inherit=True), vars(main))
    if waiting is not None:
        state.loop = state.loop or __import__("asyncio").new_event_loop()
        task = state.loop.create_task(waiting)
        try:
            state.loop.run_until_complete(task)
        finally:
            task.cancel()
    result = vars(main).pop("__result__", None)
    if result is not None:
        vars(main)["_"] = result
        show(all_formats(result), True)


def ipython_runner() -> Callable[[str], None]:
    """IPython's files and history stay out of the workspace."""
    interactive = __import__("IPython.core.interactiveshell").core.interactiveshell
    config = __import__("traitlets.config").config.Config()
    config.HistoryManager.enabled, config.PlainTextFormatter.max_seq_length = False, 0
    folder = os.path.join(__import__("tempfile").gettempdir(), "sandboard-ipython")
    os.makedirs(folder, exist_ok=True)
    shell = interactive.InteractiveShell.instance(config=config, user_module=main, ipython_dir=folder)
    basic = shell.display_formatter.format
    shell.display_formatter.format = lambda value, **_: (all_formats(value, lambda v: basic(v)[0]), {})
    shell.display_pub.publish = lambda data, *_, **__: show(data)
    shell.displayhook.write_format_data = lambda data, *_: show(data, True)
    shell.displayhook.write_output_prompt = shell.showtraceback = shell.showsyntaxerror = lambda *_, **__: None
    shell.showindentationerror = shell.display_pub.clear_output = shell.showtraceback
    shell.system = lambda line: run_shell(shell.var_expand(line, depth=1))
    shell.enable_matplotlib, shell.ask_exit = lambda *_, **__: ("inline", "agg"), sys.exit
    return lambda code: shell.run_cell(code, store_history=True).raise_error()


def report(error: BaseException) -> str:
    """The traceback begins at the cell, and leaves out how that was called."""
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals is not vars(main):
        frames = frames.tb_next
    lines = __import__("traceback").format_exception(type(error), error, frames)
    value = "<unprintable>"
    with contextlib.suppress(Exception):
        value = str(error)
    text = "".join(line for line in lines if not line.startswith('  File "<string>"'))
    send(type="error", name=type(error).__name__, value=value, traceback=text)
    return type(error).__name__


def run_cell(run: Callable[[str], None], code: str, env: dict[str, str]) -> str:
    """Returns the name of its error, if it has one."""
    before, pid = {name: os.environ.get(name) for name in env}, os.getpid()
    os.environ.update(env)
    state.count += 1
    try:
        try:
            state.interruptible = True
            run(code)
        finally:
            if os.getpid() != pid:
                os._exit(0)  # A forked child must not answer too.
            show_figures()
            state.interruptible = False
    except BaseException as error:
        state.interruptible = False
        return report(error)
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
    return ""


def serve() -> None:
    signal.signal(signal.SIGINT, on_interrupt)
    for descriptor in (3, 4):
        os.set_inheritable(descriptor, False)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    os.environ["MPLBACKEND"] = "Agg"
    if os.path.realpath(os.path.expanduser("~")).startswith("/workspace"):
        # Caches of fonts would otherwise be among the files that a cell changed.
        os.environ.setdefault("MPLCONFIGDIR", "/tmp/sandboard-cache/matplotlib")
        os.environ.setdefault("XDG_CACHE_HOME", "/tmp/sandboard-cache")
    __import__("warnings").filterwarnings("ignore", "(Matplotlib is currently using agg|FigureCanvasAgg|To exit: use)")
    sys.meta_path.insert(0, Adapter())
    state.driver, sys.modules["__main__"] = sys.modules["__main__"], main
    vars(builtins).update(display=display, __shell__=run_shell)
    try:
        run = ipython_runner()
    except Exception:
        run = run_plain
    sys.path[:0] = [] if user_path is None else [user_path]
    for line in requests:
        cell = json.loads(line)
        error = run_cell(run, cell["code"], cell["env_vars"])
        send(type="done", status=1 if error else 0, error=error)


serve()
