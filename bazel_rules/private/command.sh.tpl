#!/bin/sh
set -e
runfiles=$0.runfiles
[ -d "$runfiles" ] || runfiles=$RUNFILES_DIR
root=$(cd "$runfiles" && pwd)/{workspace}

ethosuc() {
    "$root"/{python} {python_flags} "$root"/{launcher} "$root"/{site} main "$@"
}

{commands}
