"""python -m pql_hydra.train algo=tqc task=Ant num_envs=4096"""

from __future__ import annotations

import argparse
import contextlib
import logging
from pathlib import Path

from hydra.types import RunMode

from pql_hydra.cli.arguments import read_command_line, undashed
from pql_hydra.cli.command import run_command
from pql_hydra.cli.completion import shell_completion
from pql_hydra.cli.hydra_access import Hydra, completions, get_args_parser, hydra_errors
from pql_hydra.cli.overrides import key_of
from pql_hydra.config.composer import Composer, Request
from pql_hydra.config.inheritance import read_config_file
from pql_hydra.config.resolve import resolve
from pql_hydra.config.yaml_file import dump_yaml
from pql_hydra.distributed.place import Place
from pql_hydra.errors import InputError
from pql_hydra.sweeps.sweep import saved_sweep_arguments, sweep, with_last_run
from pql_hydra.training.run import run, run_together, values_to_run


def main(arguments: list[str]) -> int:
    arguments = saved_sweep_arguments(with_last_run([undashed(x) for x in arguments]))
    parser = get_args_parser()
    parser.prog = "python -m pql_hydra.train"
    parser.add_argument("--config", type=Path, help="A YAML file with the same keys")
    args = read_command_line(parser, arguments)
    if args.config_name or args.config_path or args.experimental_rerun:
        raise InputError("Use --config FILE.yaml for a file of keys, or --config-dir for options.")
    if args.shell_completion:
        print(shell_completion(args.overrides, _completions), end="")
        return 0
    composer = Composer(args.config_dir)
    overrides = composer.overrides(
        args.overrides, read_config_file(args.config) if args.config else None
    )
    if args.help or args.hydra_help or args.cfg or args.info:
        with hydra_errors():
            _show(composer, parser, args, overrides)
        return 0
    request = None if args.multirun else _single_run(composer, overrides)
    place = Place.given_by_torchrun()
    if request is None:
        if place.size > 1:
            raise InputError("torchrun starts one run. Start a sweep with python, and a launcher.")
        return sweep(composer, overrides)
    if place.size > 1:
        run_together(request, place)
    else:
        run(request)
    return 0


def _single_run(composer: Composer, overrides: list[str]) -> Request | None:
    """None if the config asks for a sweep, through `hydra.mode`."""
    try:
        request = composer.request(overrides)
    except InputError:  # a sweep's overrides, such as seed=0,1, do not make one run
        with contextlib.suppress(InputError), hydra_errors():
            shared = composer.loader.sweep_config(overrides)
            if shared.hydra.mode == RunMode.MULTIRUN:
                return None
        _refuse_sweep_options(overrides)
        raise
    if request.is_sweep:
        return None
    _refuse_sweep_options(overrides)
    return request


def _refuse_sweep_options(overrides: list[str]) -> None:
    for key in map(key_of, overrides):
        if key in ("hydra/launcher", "hydra/sweeper"):
            raise InputError(f"{key} applies to sweeps only: add -m, even for one job.")


def _completions(config_dir: Path | None, overrides: list[str], word: str) -> list[str]:
    composer = Composer(config_dir)
    with contextlib.suppress(InputError):  # a mistake in another word need not stop this one
        overrides = composer.overrides(overrides)
    multirun = ["-m"] if any("," in override for override in overrides) else []
    return completions(composer.loader, [*multirun, *overrides], word)


def _show(
    composer: Composer,
    parser: argparse.ArgumentParser,
    args: argparse.Namespace,
    overrides: list[str],
) -> None:
    """Hydra's own flags that print and run nothing."""
    hydra, args.overrides = Hydra("train", composer.loader), overrides
    if args.help:
        hydra.app_help("config", parser, args)
    elif args.hydra_help:
        hydra.hydra_help("config", parser, args)
    elif args.cfg == "job" and args.resolve:
        values = values_to_run(composer.request(overrides))
        try:
            values = resolve(values).model_dump()
        except InputError as error:
            logging.getLogger("pql_hydra").warning("This would not run here: %s", error)
        for key in args.package.split(".") if args.package not in (None, "_global_") else ():
            if key not in values:
                raise InputError(f"--package {args.package}: the config has no {key}.")
            values = values[key]
        print(dump_yaml(values).rstrip() if isinstance(values, dict) else values)
    elif args.cfg:
        hydra.show_cfg("config", overrides, args.cfg, args.package, args.resolve)
    else:
        hydra.show_info(args.info, "config", overrides)


if __name__ == "__main__":
    run_command(main, only_logs=True)
