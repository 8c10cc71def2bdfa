name: Ant
target: pql_hydra.tasks.locomotion:Ant
library: isaacgym
id: Ant
value_limit: 1000
