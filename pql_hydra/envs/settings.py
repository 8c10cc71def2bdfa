"""The `task.*` and `sim.*` keys."""

from __future__ import annotations

from typing import Any, Dict, List, Literal, Optional, Union

from pydantic import BeforeValidator
from typing_extensions import Annotated

from pql_hydra.settings import Names, Settings, Threads, listed, one_of, real, whole_number
from pql_hydra.tasks.revision import LATEST

Bounds = Annotated[Optional[List[float]], BeforeValidator(listed)]


class TaskSettings(Settings):
    name: str
    target: Optional[str]
    library: Optional[str]
    id: Optional[str]
    kwargs: Dict[str, Any]
    reward_scale: Annotated[Union[Literal["auto"], float], real(0, above=True, also=("auto",))]
    action_low: Bounds
    action_high: Bounds
    value_limit: Annotated[float, real(0, 1e30, above=True)]
    vectorize: Annotated[str, one_of("sync", "async")]
    autoreset: Annotated[str, one_of("same_step", "next_step")]
    privileged_keys: Names
    info_keys: Names
    randomize: bool = True  # read by `prepare_simulator`, before the keys are validated
    history: Annotated[int, whole_number(1, 256)]
    revision: Annotated[int, whole_number(1, LATEST)]

    @property
    def label(self) -> str:
        return self.id if self.id and self.name == self.library else self.name


class SimSettings(Settings):
    name: str
    target: Optional[str] = None
    threads: Threads
    max_contacts: Annotated[int, whole_number(1, 10**5)]
    max_constraints: Annotated[int, whole_number(1, 10**5)]
