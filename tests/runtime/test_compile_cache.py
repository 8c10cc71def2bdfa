"""Where compiled code is kept, when it goes, and what is built again."""

import functools
import importlib
import os
import shutil
from pathlib import Path

import pytest
import torch
from support.robots import robot, velocity
from support.runs import needs

from pql_hydra.runtime import compile_cache, compiler, inductor
from pql_hydra.runtime.compile_cache import CompileCache
from pql_hydra.runtime.compiler import Compiled, can_compile, compiled_or_eager

builds_libraries = pytest.mark.skipif(
    not (can_compile("cpu") and inductor.can_compile_gradients()), reason="needs a newer torch"
)


def with_a_library():
    cache = CompileCache(Path("root").resolve())
    (cache.folder / "library.so").write_bytes(bytes(100_000))
    return cache, cache.folder / "library.so"


def test_runs_share_a_folder_at_once_and_one_after_another():
    first, library = with_a_library()
    assert CompileCache(library.parents[1]).folder == library.parent
    del first
    assert CompileCache(library.parents[1]).folder == library.parent and library.exists()


def test_another_kind_of_processor_has_another_folder(monkeypatch):
    library = with_a_library()[1]
    monkeypatch.setattr("platform.machine", lambda: "other")
    assert CompileCache(library.parents[1]).folder != library.parent and library.exists()


def test_a_full_folder_takes_no_new_run_and_goes_after_its_last(monkeypatch):
    first, library = with_a_library()
    monkeypatch.setattr(compile_cache, "MAX_BYTES", 50_000)
    second = CompileCache(library.parents[1])
    assert second.folder != first.folder and library.exists()
    del first
    assert CompileCache(library.parents[1]).folder == second.folder and not library.exists()


def test_a_folder_that_nobody_has_used_for_long_goes():
    library = with_a_library()[1]
    os.utime(library.parent / compile_cache.USERS, (0, 0))
    CompileCache(library.parents[1])
    assert not library.exists()


@pytest.mark.parametrize(
    ("given", "home", "moves"),
    [
        ("", "home", True),
        ("tmp/torchinductor_ada", "home", True),
        ("scratch/torchinductor_ada", "home", False),
        ("home/pql_hydra/compiled/other-0", "home", True),
        ("mine", "home", False),
        ("", "a_file", False),
    ],
)
def test_the_cache_is_the_users_unless_they_name_another(given, home, moves, monkeypatch):
    Path("a_file").touch()
    monkeypatch.setattr("tempfile.tempdir", str(Path("tmp").resolve()))
    given = given and str(Path(given).resolve())
    monkeypatch.setenv(inductor.CACHE_VARIABLE, given)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path(home).resolve()))
    cache = inductor._cache.__wrapped__()
    place = os.environ[inductor.CACHE_VARIABLE]
    if moves:
        assert given != place == str(cache.folder) and Path(home).resolve() in cache.folder.parents
    else:
        assert place == given


def forget_libraries():
    """As in a new process."""
    codecache = importlib.import_module("torch._inductor.codecache")
    codecache.PyCodeCache.cache_clear()
    codecache.CppWrapperCodeCache.cache_clear()


def gradient_with(slope):
    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x + 1

        @staticmethod
        def backward(ctx, grad):
            return slope * grad

    def gradient(x):
        with torch.autocast("cpu", enabled=False):
            return torch.autograd.grad((x * Custom.apply(x)).sum(), [x])[0]

    return Compiled(gradient, "cpu", gradients=True)(torch.ones(3, requires_grad=True)).tolist()


@builds_libraries
def test_an_update_is_reused_whole_with_no_headers_but_not_for_another_backward_pass(monkeypatch):
    assert (gradient_with(2), gradient_with(5)) == ([4] * 3, [7] * 3)
    forget_libraries()
    monkeypatch.setattr(
        "torch._inductor.codecache._precompile_header", lambda *_, **__: pytest.fail("built")
    )
    counts = importlib.import_module("torch._dynamo.utils").counters["aot_autograd"]
    hits = counts["autograd_cache_hit"]
    assert gradient_with(2) == [4] * 3 and counts["autograd_cache_hit"] == hits + 1


@builds_libraries
@pytest.mark.parametrize("stopped_in", ["main.so", "main.o"])
def test_what_a_stopped_build_left_is_built_again(stopped_in, monkeypatch):
    def two_from(cache):
        monkeypatch.setenv(inductor.CACHE_VARIABLE, str(cache))
        forget_libraries()
        return Compiled(lambda x: x + 1, "cpu")(torch.ones(1))

    whole = Path(os.environ[inductor.CACHE_VARIABLE]) / "one_library"
    two_from(whole)
    damaged = shutil.copytree(whole, Path("damaged").resolve())
    libraries = list(damaged.rglob("*.main.so"))
    for library in libraries:
        library.unlink()
        library.with_suffix(Path(stopped_in).suffix).write_bytes(b"half")
    assert two_from(damaged) == 2 and any(library.exists() for library in libraries)


@builds_libraries
def test_a_build_that_fails_in_the_background_leaves_eager_code_and_one_effect(monkeypatch, caplog):
    def fail(*args, submit_fn=None, **kwargs):
        if submit_fn:
            submit_fn(functools.partial(print, "lock", []))
        raise OSError("no room")

    libraries = importlib.import_module("torch._inductor.codecache").CppWrapperCodeCache
    monkeypatch.setattr(libraries, "load_pybinding_async", fail)
    count = torch.zeros(7)
    compiled_or_eager(lambda x: x.add_(1), "cpu")(count)
    assert count.tolist() == [1] * 7 and "eagerly, which is slower: OSError: no" in caplog.text


@needs("mujoco")
def test_another_reward_weight_is_the_same_graph(monkeypatch):
    codes = []
    monkeypatch.setattr(compiler, "inductor", lambda x, *_: codes.append(x.code) or x.forward)
    for weight in (2.0, 3.0):
        task = velocity(*robot(), f"task.kwargs.terms.alive.weight={weight}", count=1).task
        assert Compiled(task.outcome, "cpu")().info["alive"] == weight
    assert codes[0] == codes[1]
