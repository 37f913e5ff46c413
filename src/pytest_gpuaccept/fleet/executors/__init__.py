"""The ways to run a command on another host. Each is a `dispatcher.Executor`."""
