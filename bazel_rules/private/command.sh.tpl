#!/bin/sh
runfiles=$0.runfiles
[ -d "$runfiles" ] || runfiles=$RUNFILES_DIR
root=$runfiles/{workspace}
exec {from_runfiles} "$@"
