"""What people who know Hydra and W&B type without thinking."""

from pathlib import Path

import pytest
import yaml
from support.runs import ALGOS, ROOT, config_of, latest, small, train
from support.wandb_files import wandb_runs

from pql_hydra import TD3, TQC, InputError, get_algorithm_spec
from pql_hydra import train as train_command
from pql_hydra.config.composer import CFG_DIR, Composer
from pql_hydra.config.yaml_file import read_saved_config, read_yaml
from pql_hydra.sweeps.job import Job

TASKS = sorted(path.stem for path in (CFG_DIR / "task").iterdir())


@pytest.fixture
def jobs(monkeypatch):
    """The folder and the values of each job that a sweep starts. None of them trains."""
    started = {}
    monkeypatch.setattr(
        Job, "start", lambda job, **_: started.update({job.folder.path: job.record["values"]})
    )
    monkeypatch.setattr(Job, "result", lambda job: 0.0)
    return started


def option(name, text):
    path = Path("mine", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return "--config-dir=mine"


def printed(capsys, *keys):
    capsys.readouterr()
    train_command.main([*keys, "--cfg", "job", "--resolve"])
    return yaml.safe_load(capsys.readouterr().out)


def test_a_glob_gives_one_job_for_each_option(jobs):
    train_command.main(["-m", "algo=glob(*)", "task=Pendulum"])
    assert sorted(job["algo"]["name"] for job in jobs.values()) == sorted(
        [*ALGOS, "ppo", "distill"]
    )


def test_an_experiment_may_choose_the_algorithm_whose_key_is_typed(capsys):
    mine = option("experiment/x", "# @package _global_\ndefaults:\n  - override /algo: td3\n")
    algo = printed(capsys, mine, "+experiment=x", "task=Pendulum", "algo.target_noise=0.3")["algo"]
    assert (algo["name"], algo["target_noise"]) == ("td3", 0.3)


@pytest.mark.parametrize(("name", "count"), [("ant", 9), ("humanoid", 3), ("gymnasium", 3)])
def test_an_experiment_in_multirun_mode_sweeps(name, count, jobs):
    train_command.main([f"+experiment={name}"])
    assert len({repr(job) for job in jobs.values()}) == count


STUDY = "# @package _global_\nhydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      seed: 0,1\n"


@pytest.mark.parametrize(
    ("keys", "count"),
    [("+study=seeds", 2), ("study=Seeds algo=sac,td3", 4), ("--config=file.yaml", 2)],
)
def test_so_does_a_group_of_any_name(keys, count, jobs):
    Path("file.yaml").write_text("study: seeds")
    train_command.main([option("study/seeds", STUDY), "task=Pendulum", *keys.split()])
    assert len({repr(job) for job in jobs.values()}) == count


def test_a_sweep_may_run_over_a_group_of_any_name(jobs):
    for name, tau in (("slow", 0.25), ("fast", 0.5)):
        mine = option(f"pace/{name}", f"# @package _global_\nalgo:\n  tau: {tau}\n")
    train_command.main([mine, "-m", "task=Pendulum", "pace=slow,fast"])
    assert [job["algo"]["tau"] for job in jobs.values()] == [0.25, 0.5]


def test_the_api_takes_a_group_of_any_name_and_refuses_a_sweep():
    option("study/seeds", STUDY)
    option("lab/ours", "# @package _global_\ndefaults:\n  - /pace: slow\n")
    for name, tau in (("slow", 0.25), ("fast", 0.5)):
        option(f"pace/{name}", f"# @package _global_\nalgo:\n  tau: {tau}\n")
    for keys in ({"pace": "Fast"}, {"pace": "fast", "lab": "ours"}):
        assert TQC("Pendulum", config_dir="mine", **keys).config["algo"]["tau"] == 0.5
    with pytest.raises(InputError, match=r"is a sweep.*hydra\.mode=RUN"):
        TQC("Pendulum", config_dir="mine", study="seeds")


def test_such_a_group_may_choose_the_apis_algorithm():
    option("study/paper", "# @package _global_\ndefaults:\n  - override /algo: ddpg\n")
    assert TD3("Pendulum", config_dir="mine", study="paper").config["algo"]["name"] == "ddpg"


def test_a_file_that_is_edited_is_read_again():
    for tau in (0.25, 0.75):  # of one length, and maybe within one tick of the file's clock
        option("algo/mine", f"defaults: [sac]\ntau: {tau}\n")
        assert config_of("task=Pendulum", "algo=mine", config_dir="mine").algo["tau"] == tau


def test_so_is_an_optional_file_that_appears():
    option("task/Mine", "defaults:\n  - optional /preset/task/Mine: ${preset}\n  - Pendulum\n")
    keys = ["task=Mine", "preset=cpu"]
    assert Composer("mine").request(keys).values["num_envs"] == 256
    option("preset/task/Mine/cpu", "# @package presets\nnum_envs: 7\n")
    assert Composer("mine").request(keys).values["num_envs"] == 7


def test_hydras_node_records_each_command_although_its_files_were_merged_before(monkeypatch):
    for seed in (1, 2):
        monkeypatch.setenv("LAB", str(seed))
        hydras = ["hydra.job.env_copy=[LAB]"]
        hydra = Composer().compose(["task=Pendulum", f"seed={seed}", *hydras]).hydra
        assert hydra.overrides == {"task": ["task=Pendulum", f"seed={seed}"], "hydra": hydras}
        assert hydra.job.override_dirname == f"seed={seed},task=Pendulum"
        assert (hydra.job.env_set.LAB, hydra.runtime.cwd) == (str(seed), str(Path.cwd()))


def test_the_headline_experiment_is_the_readmes_command():
    composer = Composer()
    typed, named = ["algo=tqc", "task=Ant", "num_envs=4096"], ["+experiment=headline"]
    assert composer.request(typed).values == composer.request(named).values


def test_an_interpolation_gives_the_value_that_runs():
    composer = Composer()
    keys = ["task=Pendulum", "device=cpu", "logger.group=tau${algo.tau}-${threads}"]
    request = composer.request(composer.overrides([*keys, "hydra.run.dir=out/${num_envs}"]))
    config = config_of("task=Pendulum", "device=cpu")
    assert request.values["logger"]["group"] == f"tau{config.algo['tau']}-{config.threads}"
    assert request.folder.name == str(config.num_envs)


def test_a_sweeps_folder_may_name_what_its_jobs_share_and_what_they_vary(jobs):
    folder = "hydra.sweep.dir=out/${task.name}-${algo.batch_size}/${algo.name}"
    tag = "logger.group=${algo.name}-${algo.tau}"
    train_command.main(["-m", "task=Pendulum", "preset=gpu", "algo=sac,td3", folder, tag])
    assert [job["logger"]["group"] for job in jobs.values()] == ["sac-0.1", "td3-0.1"]
    assert [str(path.relative_to(Path.cwd())) for path in jobs] == [
        "out/Pendulum-8192/sac/0",
        "out/Pendulum-8192/td3/1",
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["-m", "algo=td3,ddpg", "algo.alpha=0.1"], "td3 has no alpha"),
        (["algo.name="], "Unknown option algo="),
        (["--config=empty.yaml"], "algo.name is empty"),
        (["logger.tags=[été]"], "accents needs quotes"),
        (["hydra.run.dir=a${b}"], r"stands for the config key NAME"),
        (["logger.name=x"], "name=TEXT names a run"),
    ],
)
def test_a_mistake_is_named_before_any_job_starts(keys, message, jobs):
    Path("empty.yaml").write_text("algo:\n  name:\n")
    with pytest.raises(InputError, match=message):
        train_command.main(["task=Pendulum", *keys])
    assert not jobs and [path.name for path in Path().iterdir()] == ["empty.yaml"]


def test_wandbs_variables_are_honoured_and_our_keys_win(monkeypatch):
    given = {"NAME": "mine", "TAGS": "a,b", "RUN_ID": "agent1", "DIR": str(Path("logs").resolve())}
    Path("logs").mkdir()
    for name, value in given.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    as_the_agent_passes = ["--algo.gamma=0.9", "--algo.max_grad_norm=None", "--logger=wandb"]
    train_command.main([*small("logger=wandb"), *as_the_agent_passes, "hydra.run.dir=one"])
    monkeypatch.setenv("WANDB_RUN_ID", "agent2")
    train("two", "logger=wandb", "logger.tags=[ours]")
    one, two = sorted(wandb_runs("logs"), key=lambda run: run.id)
    assert (one.id, one.name, one.tags[:2]) == ("agent1", "mine", ["a", "b"])
    assert one.config["algo"]["gamma"] == 0.9 and (two.id, two.tags[0]) == ("agent2", "ours")


@pytest.mark.parametrize("algo", ALGOS)
def test_what_is_printed_is_what_a_run_saves(algo, capsys):
    keys = [f"algo={algo}", "task=Cartpole", "logger=none", "compile=false", "max_steps=1"]
    shown = printed(capsys, *keys)
    train_command.main([*keys, "hydra.run.dir=run"])
    assert shown == read_saved_config(Path("run/config.yaml")) == latest("run")["config"]


@pytest.mark.parametrize("task", TASKS)
def test_every_task_prints_plain_values(task, capsys):
    keys = [f"task={task}", *(["task.id=Pendulum-v1"] if task.endswith("gym") else [])]
    shown = printed(capsys, *keys)
    assert "${" not in repr(shown) and "presets" not in repr(shown)
    assert isinstance(shown["topology"]["value_updates_per_tick"], int)
    if task in ("Pendulum", "Cartpole"):
        assert shown == config_of(*keys).model_dump()


def test_a_preset_may_depend_on_the_algorithm_and_the_task(capsys):
    gpu = printed(capsys, "task=Pendulum", "preset=gpu")
    assert (gpu["algo"]["num_quantiles"], gpu["max_seconds"]) == (25, 30)
    option("preset/task/Mine/gpu", "# @package presets\nalgo:\n  n_step: 7\n")
    task = "defaults:\n  - optional /preset/task/Mine: ${preset}\n  - Pendulum\nname: Mine\n"
    keys = option("task/Mine", task), "task=Mine"
    steps = [printed(capsys, *keys, f"preset={x}")["algo"]["n_step"] for x in ("cpu", "gpu")]
    assert steps == [3, 7]


@pytest.mark.parametrize("algo", ["tqc", "sac", "td3", "ppo", "distill"])
def test_an_algorithms_file_shows_every_key_with_the_value_that_a_cpu_runs(algo):
    written = read_yaml(CFG_DIR / f"algo/{algo}.yaml")
    written.pop("defaults", None)
    composed = Composer().request([f"algo={algo}", "preset=cpu"]).values["algo"]
    assert composed == {**written, "target": None}
    assert set(composed) == set(get_algorithm_spec(algo).algorithm_class.Settings.model_fields)


def test_a_users_file_wins_over_a_later_groups_defaults_and_over_a_preset():
    keys = "topology: {sync_interval: 4, replay_capacity: 1000000}\nlogger: {entity: lab}\n"
    option("task/Mine", f"# @package _global_\ndefaults: [Pendulum@task]\n{keys}")
    values = Composer("mine").request(["task=Mine", "preset=gpu", "algo={tau:0.15}"]).values
    assert (values["topology"]["sync_interval"], values["logger"]["entity"]) == (4, "lab")
    assert (values["topology"]["replay_capacity"], values["algo"]["tau"]) == (1000000, 0.15)


def test_an_item_of_a_list_changes_the_list_that_the_preset_gives():
    values = Composer().request(["preset=gpu", "algo.actor_hidden.2=64"]).values
    assert values["algo"]["actor_hidden"] == [512, 256, 64]


def test_options_written_for_format_1_still_load():
    task = "name: Old\ntarget: support.toys:Constant\nreward_scale: 0.5\npresets:\n"
    option("task/Old", task + "  any: {algo.tau: 0.5, num_envs: 3}\n  cpu: {algo: {tau: 0.25}}\n")
    algo = "name: old\ntarget: support.toys:FaultyAlgorithm\ninitial_alpha: preset\nalpha: auto\n"
    option("algo/old", algo)
    config = config_of("task=Old", "algo=old", "device=cpu", "algo.gamma=preset", config_dir="mine")
    usual = config_of("algo=sac", "task=Pendulum", "device=cpu").algo
    assert (config.num_envs, config.algo["tau"], config.task.reward_scale) == (3, 0.25, 0.5)
    assert all(config.algo[key] == usual[key] for key in ("gamma", "initial_alpha"))


def test_ddpg_is_the_same_from_python_as_from_its_file():
    built = get_algorithm_spec("ddpg").settings({"name": "ddpg"}).model_dump()
    written = read_yaml(ROOT / "cfg/algo/ddpg.yaml")
    del written["defaults"]
    assert written.items() <= built.items()


def test_a_misspelt_key_in_a_presets_file_is_named():
    option("preset/task/Mine", "# @package presets\nalgo:\n  gama: 0.5\n")
    option("task/Mine", "defaults:\n  - /preset/task/Mine\n  - Pendulum\n")
    with pytest.raises(InputError, match=r"sets algo\.gama.*Did you mean algo\.gamma"):
        config_of("task=Mine", config_dir="mine")


def test_a_short_budget_leaves_a_given_update_ratio_alone():
    keys = ["task=gym", "task.id=X-v0", "topology.transitions_per_update=256"]
    usual, short = (Composer().request(keys + x).values for x in ([], ["max_steps=10000"]))
    assert usual["topology"] == short["topology"]
