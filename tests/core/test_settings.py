from typing import Optional

import pytest
from typing_extensions import Annotated

from pql_hydra import InputError
from pql_hydra.settings import Settings, real, whole_number


class Keys(Settings):
    count: Annotated[Optional[int], whole_number(1, 10**15, also=(None,))] = 1
    share: Annotated[float, real(0, 1, above=True)] = 1.0


@pytest.mark.parametrize(
    ("typed", "count"), [("1e6", 10**6), ("5_000", 5000), (1e15, 10**15), (None, None)]
)
def test_a_whole_number_is_read_as_people_type_it(typed, count):
    assert repr(Keys.parse({"count": typed}).count) == repr(count)


@pytest.mark.parametrize("value", [0, 1e9 + 0.5, 10**400, "nan", "inf", True, "many", [1]])
def test_a_refusal_gives_the_whole_range(value):
    with pytest.raises(InputError, match=r"whole number from 1 to 1,000,000,000,000,000, or null"):
        Keys.parse({"count": value})
    with pytest.raises(InputError, match="must be a number above 0 and at most 1"):
        Keys.parse({"share": value})
