"""python -m pql_hydra.train algo=tqc task=Ant num_envs=4096"""

from __future__ import annotations

import argparse
from pathlib import Path

from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser

from pql_hydra.config.composer import Composer, hydra_errors
from pql_hydra.config.overrides import key_of
from pql_hydra.config.yaml_file import read_yaml
from pql_hydra.core.command import run_command
from pql_hydra.core.errors import InputError
from pql_hydra.sweeps.sweep import saved_sweep_arguments, sweep
from pql_hydra.training.run import run


def main(arguments: list[str]) -> int:
    arguments = saved_sweep_arguments(arguments)
    parser = get_args_parser()
    parser.prog = "python -m pql_hydra.train"
    parser.add_argument("--config", type=Path, help="A YAML file with the same keys")
    args = parser.parse_intermixed_args(arguments)
    if args.config_name or args.config_path or args.experimental_rerun:
        raise InputError("Use --config FILE.yaml for a file of keys, or --config-dir for options.")
    composer = Composer(args.config_dir)
    overrides = composer.overrides(args.overrides, read_yaml(args.config) if args.config else None)
    if args.help or args.hydra_help or args.cfg or args.info or args.shell_completion:
        with hydra_errors():
            _show(Hydra.create_main_hydra2("train", composer.search_path), parser, args, overrides)
        return 0
    if args.multirun or "hydra.mode=MULTIRUN" in overrides:
        return sweep(composer, overrides, args.config_dir)
    for key in map(key_of, overrides):
        if key in ("hydra/launcher", "hydra/sweeper"):
            raise InputError(f"{key} applies to sweeps only: add -m, even for one job.")
    run(composer.request(overrides))
    return 0


def _show(
    hydra: Hydra, parser: argparse.ArgumentParser, args: argparse.Namespace, overrides: list[str]
) -> None:
    """Hydra's own flags that print and run nothing."""
    args.overrides = overrides
    if args.help:
        hydra.app_help("config", parser, args)
    elif args.hydra_help:
        hydra.hydra_help("config", parser, args)
    elif args.cfg:
        hydra.show_cfg("config", overrides, args.cfg, args.package, args.resolve)
    elif args.info:
        hydra.show_info(args.info, "config", overrides)
    else:
        hydra.shell_completion("config", overrides)


if __name__ == "__main__":
    run_command(main)
