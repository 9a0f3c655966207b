#!/bin/sh
# Prints the first of these commands, or else of the usual ones, that is a supported Python and can make an environment.
[ $# -gt 0 ] || set -- python3 python3.13 python3.12 python3.11 python

problem="routeprobe needs Python 3.11, 3.12 or 3.13, and found none among: $*
Install one, or name it: make PYTHON=/path/to/python"
for python in "$@"; do
  version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)
  case $version in
    3.11 | 3.12 | 3.13)
      if "$python" -c 'import ensurepip, venv' 2>/dev/null; then
        echo "$python"
        exit
      fi
      problem="$python can't make a virtual environment. On Debian or Ubuntu: sudo apt install python$version-venv"
      ;;
  esac
done
echo "$problem" >&2
exit 1
