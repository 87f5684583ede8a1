"""hive's benchmarks. `python -m bench` runs them; `docs/performance.md` gives the method and the figures."""
