"""The command's entry point."""

import sys


def main() -> None:
    # Ctrl-C may come while the command line is still being imported.
    try:
        from envdoctor import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
