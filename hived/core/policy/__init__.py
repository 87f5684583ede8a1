"""Reading a policy, and deciding by it. The gateway, the guard, `explain` and `check` all use `deciding.decide`."""
