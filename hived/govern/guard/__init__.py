"""The policy's hold on what an agent does without the gateway. A harness asks before each call, through a hook."""
