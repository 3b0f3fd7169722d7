"""`Forecaster`: its network, its loss, its baselines and its backtest."""
