_target_: hydra_plugins.pql_hydra.SlotsLauncher
slots: null # [cuda:0,cuda:1] or [cpu,cpu] runs jobs side by side
