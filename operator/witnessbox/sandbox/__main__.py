"""The pod's programs. Each imports only what it needs, because start-up time and memory count in every pod."""

import gc
import sys


def main(program: str, *arguments: str) -> None:
    if program == "supervise":
        gc.disable()
        from witnessbox.sandbox.supervisor import supervise

        gc.freeze()  # Collecting what was imported would only slow down the start, and each fork.
        gc.enable()
        supervise(*arguments)
    elif program == "serve-workspace":
        from witnessbox.sandbox.workspace.sidecar import serve_workspace

        serve_workspace(*arguments)
    elif program == "load-capsules":
        from witnessbox.sandbox.witnesses.capsule_loader import print_capsules

        print_capsules(*arguments)
    elif program == "read-junit":
        from witnessbox.sandbox.witnesses.junit import print_report

        print_report(*arguments)
    elif program == "prepare":
        from witnessbox.sandbox.prepare import prepare

        prepare(*arguments)
    elif program == "install":
        from witnessbox.sandbox.install import install

        install()
    else:
        sys.exit(f"unknown program {program!r}")


if __name__ == "__main__":
    main(*sys.argv[1:])
