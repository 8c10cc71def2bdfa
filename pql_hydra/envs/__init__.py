"""Simulators behind the environment protocol, each imported only when chosen."""
