"""hive's daemon and its clients. The public Python API is `hived.client`."""

__all__: list[str] = []
__version__ = "0.3.0"
