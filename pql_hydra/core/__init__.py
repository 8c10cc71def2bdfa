"""The contracts between the layers: Model, Algorithm, Agent, Env and their settings."""
