"""Other programs do not see the view. Python may start only those that change no file, and other Pythons."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from itertools import dropwhile
from typing import Any, NamedTuple

from inspector.probe.guards.caches import running_modules
from inspector.probe.guards.view import FileView, file_kind
from inspector.probe.records import FOLDER_VARIABLE
from inspector.probe.state import RunState

ISOLATING_FLAGS = r"(-[a-bd-ln-zA-Z]+ )*-[bBdOqsuv]*[IES]"
"""A Python that is started with these does not load the probe."""
_HARMLESS_PROGRAMS = re.compile(
    r"(nvidia|rocm|amd|npu|hl|xpu)-smi|rocminfo|rocm_agent_enumerator|hipconfig|(offload|amdgpu)-arch|uname|hostname|"
    r"ls(cpu|pci|blk|b_release)?|sysctl|sw_vers|ver|getconf|nproc|free|df|du|ps|pgrep|uptime|date|id|whoami|pwd|which|"
    r"whereis|type|ldd|objdump|readelf|file|stat|z?cat|head|tail|wc|[ef]?grep|cut|tr|diff|cmp|(md5|sha\d+)sum|ffprobe|"
    r"rev|basename|dirname|readlink|realpath|echo|printf|printenv|true|false|test|sleep|clear|stty|tput|locale|ulimit|"
    r"cd|export|set|exit|mkdir|pkg-config|fc-list|dmesg|sestatus|lsof|ifconfig|ibstat|scontrol|squeue|sinfo|raylet|gcs_server"
)
_READING_COMMANDS = re.compile(
    r"\S+ (--version|-V)|command -v \S+|ldconfig -p|(sort|uniq)( -[a-np-z]+)*|dpkg -[sl].*|(rpm -q|pacman -Q).*|"
    r"(conda|mamba|micromamba|pip3?|uv pip) (list|freeze|info)( --?[\w=]+)*|"
    r"awk(?!.*(system|inplace|-f ))[^>|]*|sed(?!.*( -\w*[if]|--in|\b[we]\b)).*|find(?!.* -(delete|exec|ok|f)).*|"
    r"git( -[Cc] \S+| --\S+)* (?!.*--output)("
    r"(version|rev-parse|rev-list|describe|status|diff|diff-index|log|show|show-ref|ls-files|cat-file|merge-base|"
    r"name-rev|check-ignore|for-each-ref|remote get-url|config (--get\S*|--list|-l))( .*)?|"
    r"(branch|remote|tag)( (-v+|-a|-r|--show-current|--list))*|(config|symbolic-ref)( --short| -q)* [\w.]+)"
)
_COMPILERS = re.compile(r"(.*-)?(cc|c\+\+|gcc|g\+\+|clang(\+\+)?|nvcc|hipcc|ld|as|ptxas)(-[\d.]+)?")
_FILE_TOOLS = ("rm", "rmdir", "cp", "mv", "touch", "tee")
_PREFIXES = re.compile(r"env|exec|command|nohup|time|nice|timeout|numactl|taskset|stdbuf|mpirun|mpiexec|\w+=.*")
_BUILDERS = {"torch.utils.cpp_extension", "triton", "flashinfer.jit"}
_PROBE_VARIABLES = (FOLDER_VARIABLE, "TMPDIR")


class _Start(NamedTuple):
    """What a child process starts with."""

    folder: str
    search_path: str | None
    has_probe: bool

    def find(self, name: str) -> str | None:
        if os.sep in name:
            return shutil.which(os.path.join(self.folder, name))
        return shutil.which(name, path=self.search_path) or shutil.which(name)


class ProgramGuard:
    def __init__(self, run: RunState, view: FileView) -> None:
        self._run, self._view = run, view
        self._variables = {name: os.environ[name] for name in _PROBE_VARIABLES if name in os.environ}
        # `git status` would otherwise rewrite the index.
        run.patches.set_variables({"GIT_OPTIONAL_LOCKS": "0"})
        run.patches.guard("subprocess:Popen.__init__", self._start)
        run.patches.on_audit(("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"), self._audit)

    def _with_probe(self, variables: Any) -> dict[str, Any]:
        code, paths = os.path.join(self._run.folder, "code"), variables.get("PYTHONPATH", "").split(os.pathsep)
        return {
            **variables,
            **self._variables,
            "PYTHONPATH": os.pathsep.join(filter(None, dict.fromkeys([code, *paths]))),
        }

    def _start(self, original: Any, process: Any, args: Any, *more: Any, **kwargs: Any) -> None:
        """The probe travels on, also where the code gives a child variables of its own."""
        view = self._view
        if kwargs.get("cwd"):
            kwargs["cwd"] = view.place(view.resolve(kwargs["cwd"]))
        if isinstance(args, (list, tuple)):
            scripts = {it: view.resolve(it) for it in args if str(it).endswith(".py") and os.path.isfile(it)}
            args = [view.place(scripts[it]) if it in scripts and view.is_changed(scripts[it]) else it for it in args]
        kwargs["env"] = self._with_probe(os.environ if kwargs.get("env") is None else kwargs["env"])
        original(process, args, *more, **kwargs)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if not _BUILDERS.isdisjoint(running_modules()):
            return
        if event == "os.system":
            words, folder, variables = ["sh", "-c", args[0]], None, None
        else:
            given = shlex.split(args[1], posix=False) if isinstance(args[1], str) else args[1]
            words, folder, variables = [args[0] or given[0], *given[1:]], args[2] if args[3:] else None, args[-1]
        words, variables = [*map(os.fsdecode, words)], os.environ if variables is None else variables
        has_probe = FOLDER_VARIABLE in variables and str(self._run.folder) in variables.get("PYTHONPATH", "")
        has_probe &= not re.search(r"PYTHONPATH=(?!\S*PYTHONPATH)|\benv -[iu]", " ".join(words))
        start = _Start(os.fsdecode(folder or "."), variables.get("PATH"), has_probe)
        # Where there is no such program, the code gets its usual error.
        if start.find(words[0]) and not self._is_harmless(words, start):
            command = words[2] if words[1:2] == ["-c"] and words[0].endswith("sh") else shlex.join(words)
            self._run.refuse(
                f"The command was stopped before it ran `{command[:200]}`. The inspector cannot see what that program "
                "does, so it could change your files or train unwatched. Do that step yourself or in Python, and give "
                "the inspector the command that trains."
            )

    def _is_harmless(self, words: list[str], start: _Start) -> bool:
        while (
            words
            and words[:2] != ["command", "-v"]
            and _PREFIXES.fullmatch(words[0] if "=" in words[0] else os.path.basename(words[0]))
        ):
            words = [*dropwhile(re.compile(r"[-\d]").match, words[1:])]
        if not words:
            return True
        name, arguments, folder = re.sub(r"\.exe$", "", os.path.basename(words[0])), words[1:], start.folder
        if name in ("sh", "bash", "zsh", "dash") and arguments[:1] == ["-c"]:
            return self._is_harmless_line(arguments[1], start)
        if _READING_COMMANDS.fullmatch(" ".join([name, *arguments])):
            return True
        if (program := start.find(words[0])) and _is_python(program):
            return start.has_probe and not re.match(ISOLATING_FLAGS, " ".join(arguments))
        paths = [os.path.join(folder, word) for word in arguments if word and not word.startswith("-")]
        if _COMPILERS.fullmatch(name) and not any(word.startswith("-o") and word != "-o" for word in arguments):
            outputs = [os.path.join(folder, word) for flag, word in zip(arguments, arguments[1:]) if flag == "-o"]
            return all(map(self._is_free, outputs or [folder] * bool(paths and "-E" not in arguments)))
        if name == "rm" and folder != os.sep and not re.search(r"[*?[{$~]", " ".join(paths)):
            paths = [path for path in paths if file_kind(path) or os.path.lexists(path)]
        if name in _FILE_TOOLS:
            names_target = any(re.match(r"-\w*t|--t", word) for word in arguments)
            return not names_target and all(map(self._is_free, paths[-1:] if name == "cp" else paths))
        # It would not read what the command wrote.
        is_stale = any(os.path.isfile(path) and self._view.is_changed(self._view.resolve(path)) for path in paths)
        return bool(_HARMLESS_PROGRAMS.fullmatch(name)) and not is_stale

    def _is_harmless_line(self, line: str, start: _Start) -> bool:
        lexer = shlex.shlex(line.replace("\\\n", "").replace("\n", " ; "), posix=True, punctuation_chars=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        commands: list[list[str]] = [[]]
        if re.search(r"\bcd\b", line):
            start = start._replace(folder=os.sep)  # No relative path then counts as a temporary one.
        with suppress(ValueError):  # A quote is left open.
            for token in lexer:
                if "`" in token or "$(" in token:
                    return False
                if not token or token.strip("();<>|&"):
                    commands[-1].append(token)
                elif "(" in token or not {"<", ">"} & {*token}:
                    commands.append([])
                else:
                    target = next(lexer, "")
                    is_file = ">" in token and not (token.endswith("&") and target.isdigit())
                    if is_file and not self._is_free(os.path.join(start.folder, target)):
                        return False
                    if commands[-1][-1:] in (["1"], ["2"]):
                        commands[-1].pop()
            return all(self._is_harmless(words, start) for words in commands)
        return False

    def _is_free(self, given: str) -> bool:
        paths = {os.path.abspath(given), self._view.resolve(given)}
        return paths == {os.devnull} or (all(map(self._view.is_free, paths)) and not re.search(r"[$~]", given))


def _is_python(program: str) -> bool:
    """Or a script that names one in its first line. pip's name it in the second, if its path is long."""
    with suppress(OSError), open(program, "rb") as file:
        if re.match(rb"#!(.*\n'''exec')?.*python", file.read(1024)):
            return True
    return bool(re.match(r"python|pypy", os.path.basename(program))) or os.path.samefile(program, sys.executable)
