"""Starts and watches the processes of user code.

Every witness, setup step and client's command starts through `Launcher`. It builds the environment, checks the command
against allowedCommands (`allowlist`), and records an audit event. `Spawner` then forks, and the child restricts itself
before it calls exec: resource limits, Landlock, and the seccomp filter of `connection_log`. The result is a
`ChildProcess`, which has the input, the output and the exit code.

`LimitKeeper` acts when the sandbox runs out of memory or disk. `RunControl` says whether user code may start, or must
stop. All of this runs on the supervisor's event loop, so nothing here may block on user code.
"""
