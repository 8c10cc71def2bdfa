"""Tab completion. Hydra finds the matches, but its shell scripts do not know `python -m`."""

from __future__ import annotations

import contextlib
import io
import os
from pathlib import Path
from typing import Callable, List, Optional, Sequence

from pql_hydra.cli.hydra_access import hydra_errors
from pql_hydra.errors import InputError

#: From any --config-dir, the overrides so far and the word being typed, to its matches.
Complete = Callable[[Optional[Path], List[str], str], List[str]]
COMMAND = "pql_hydra.train"
# Bash splits words at "=" and ":", and replaces only the part after the last of them.
INSTALL = r"""
_pql_hydra_complete() {
    local line=${COMP_LINE:0:COMP_POINT}
    if [[ $line != *" -m pql_hydra.train "* ]]; then
        [[ $_pql_hydra_before ]] && "$_pql_hydra_before" "$@"
        return
    fi
    local word=${line##* } match
    local typed=${word%"$2"}
    COMPREPLY=()
    while IFS= read -r match; do
        COMPREPLY+=("${match#"$typed"}")
    done < <(COMP_LINE=$line "${1/#\~/$HOME}" -m pql_hydra.train -sc query=bash 2>/dev/null)
    if ((${#COMPREPLY[@]})); then compopt -o nospace 2>/dev/null; fi
}
if [[ $(complete -p python 2>/dev/null) != *_pql_hydra_complete* ]]; then
    _pql_hydra_rules=$(complete -p python python3 2>/dev/null)
    _pql_hydra_before=$(complete -p python 2>/dev/null | sed -n 's/.* -F \([^ ]*\) .*/\1/p')
fi
complete -o default -F _pql_hydra_complete python python3
"""
UNINSTALL = """
complete -r python python3
eval "$_pql_hydra_rules"
unset -f _pql_hydra_complete
unset _pql_hydra_rules _pql_hydra_before
"""


def shell_completion(arguments: Sequence[str], complete: Complete) -> str:
    """What `-sc ARGUMENTS` prints."""
    if list(arguments) == ["query=bash"]:
        line = os.environ.get("COMP_LINE", "").partition(f"{COMMAND} ")[2]
        return "".join(f"{match}\n" for match in _matches(line, complete))
    if list(arguments) in (["install=bash"], ["uninstall=bash"]):
        return INSTALL if arguments[0].startswith("install") else UNINSTALL
    raise InputError(f'Completion is for bash: eval "$(python -m {COMMAND} -sc install=bash)"')


def _matches(line: str, complete: Complete) -> list[str]:
    """For the last word of the command's arguments. None lets the shell offer file names."""
    *words, last = line.replace("--config-dir=", "--config-dir ").split(" ")
    words = [word for word in words if word]
    flags = ("--config-dir", "-cd", "--config")
    if last.startswith("-") or (words and words[-1] in flags):
        return []
    folders = [word for flag, word in zip(words, words[1:]) if flag in flags[:2]]
    overrides = [word for word in words if "=" in word and not word.startswith("-")]
    # What the user's own modules print on import is no match.
    with contextlib.suppress(InputError), hydra_errors(), contextlib.redirect_stdout(io.StringIO()):
        return complete(Path(folders[-1]).expanduser() if folders else None, overrides, last)
    return []
