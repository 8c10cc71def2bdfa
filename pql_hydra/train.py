"""python -m pql_hydra.train algo=tqc task=Ant num_envs=4096"""

from __future__ import annotations

import argparse
import logging
import re
from pathlib import Path

from hydra.types import RunMode

from pql_hydra.config.composer import Composer
from pql_hydra.config.overrides import key_of
from pql_hydra.config.resolve import resolve
from pql_hydra.config.yaml_file import dump_yaml, read_yaml
from pql_hydra.core.command import run_command
from pql_hydra.core.errors import InputError
from pql_hydra.core.hydra_access import Hydra, get_args_parser, hydra_errors
from pql_hydra.sweeps.sweep import saved_sweep_arguments, sweep
from pql_hydra.training.run import run, values_to_run

# As `wandb agent` passes a key. The exceptions are flags.
DASHED_KEY = re.compile(r"--(?!(?:config|cfg|package|info)=)([\w.+/]+)=(.*)", re.DOTALL)


def main(arguments: list[str]) -> int:
    arguments = saved_sweep_arguments([_undashed(argument) for argument in arguments])
    parser = get_args_parser()
    parser.prog = "python -m pql_hydra.train"
    parser.add_argument("--config", type=Path, help="A YAML file with the same keys")
    args = parser.parse_intermixed_args(arguments)
    if args.config_name or args.config_path or args.experimental_rerun:
        raise InputError("Use --config FILE.yaml for a file of keys, or --config-dir for options.")
    composer = Composer(args.config_dir)
    overrides = composer.overrides(args.overrides, read_yaml(args.config) if args.config else None)
    with hydra_errors():
        if args.help or args.hydra_help or args.cfg or args.info or args.shell_completion:
            _show(composer, parser, args, overrides)
            return 0
        many = args.multirun or _asks_for_a_sweep(composer, overrides)
    if many:
        return sweep(composer, overrides)
    for key in map(key_of, overrides):
        if key in ("hydra/launcher", "hydra/sweeper"):
            raise InputError(f"{key} applies to sweeps only: add -m, even for one job.")
    run(composer.request(overrides))
    return 0


def _asks_for_a_sweep(composer: Composer, overrides: list[str]) -> bool:
    """Through `hydra.mode`. Composing is slow, so this looks only if something could set it."""
    keys = set(map(key_of, overrides)) - {"hydra.run.dir"}
    if not composer.config_dir and not any(x.startswith(("hydra", "experiment")) for x in keys):
        return False
    return composer.loader.as_written(overrides, RunMode.MULTIRUN).hydra.mode == RunMode.MULTIRUN


def _undashed(argument: str) -> str:
    found = DASHED_KEY.fullmatch(argument)
    return f"{found[1]}={'null' if found[2] == 'None' else found[2]}" if found else argument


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
    elif args.info:
        hydra.show_info(args.info, "config", overrides)
    else:
        hydra.shell_completion("config", overrides)


if __name__ == "__main__":
    run_command(main, only_logs=True)
